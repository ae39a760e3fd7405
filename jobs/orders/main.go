// Command orders shows one handler behind every trigger: a schedule, a channel, the durable queue and,
// when the settings name them, Service Bus and Event Hubs. It also takes orders over HTTP, tells of them by
// webhooks and an outbox, and serves the dashboard. It needs no Azure account.
package main

import (
	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/channel"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/cron"
	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/eventhub"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/servicebus"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

const shipOrder = queue.Kind[Order]("order")

func main() { program().Main() }

func program() *host.Program {
	return host.New(newShop,
		host.Name("orders"),
		host.About("Ships orders that come from a schedule, a channel, a durable queue, HTTP and, if configured, "+
			"Azure's brokers."),
		host.Defaults("-Database", "orders.db"),
		newWarehouse, sqlitestore.Provide, queue.Provide, credential.Provide, keyvault.Provide, msistorage.Provide,

		cron.Provide("Cron", cron.Config{Schedule: "@every 3s"}, (*warehouse).standingOrders),
		channel.Provide("Channel", channel.Config[Order]{}, (*warehouse).handler),
		shipOrder.Provide((*warehouse).handler),
		servicebus.Provide[Order]("ServiceBus", servicebus.Config{Optional: true}, (*warehouse).handler),
		eventhub.ProvideBatch[Order]("EventHub", eventhub.Config{Optional: true}, bridge.BatchTo(shipOrder)),

		newNotices, newWebhooks, sendWebhook.Provide((*webhooks).handler),
		servicebus.ProvideSender[Order]("Outbox", servicebus.SenderConfig{Sending: broker.Sending{Optional: true}}),
		bridge.ProvideOutbox("orders", (*servicebus.Sender[Order]).SendKeyed),

		dashboard.Provide, newDesk, dashboard.ProvideRoutes((*desk).routes),
	)
}
