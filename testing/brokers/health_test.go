//go:build integration

package brokers

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/eventhub"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/servicebus"
	"github.com/jobmill/jobmill/modules/telemetry/prometheus"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

// get returns the page at url, or why it cannot.
func get(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func doingNothing() work.Handler[order] { return func(context.Context, order) error { return nil } }

func runHost(t *testing.T, log *transcript, variables map[string]string, args []string, providers ...any) {
	background(t, serviceFunc(func(ctx context.Context) error {
		assert.Zero(t, host.New(nil, providers...).Run(ctx, args, func(name string) string {
			return variables[name]
		}, log, log))
		return nil
	}))
}

func TestAConsumerThatCannotReceiveIsUnhealthyUntilItCan(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ trigger, command, advice string }{
		{"servicebus", "disable", "enable the entity"},
		{"servicebus", "forbid", "give the identity a role"},
		{"eventhub", "forbid", "give the identity a role"},
	} {
		t.Run(c.trigger+" "+c.command, func(t *testing.T) {
			t.Parallel()
			b, h := newPeerBus(t), newPeerHub(t)
			peer, entity, provider := b.Broker, b.cfg.QueueName, servicebus.Provide[order]("Bus", b.cfg, doingNothing)
			if c.trigger == "eventhub" {
				peer, entity, provider = h.Broker, h.cfg.EventHubName, eventhub.Provide[order]("Hub", h.cfg, doingNothing)
			}
			control(t, peer, c.command, entity)
			console := &transcript{}
			runHost(t, console, nil, []string{"-HealthAddress", "127.0.0.1:0"}, prometheus.Provide, provider)
			console.await(t, "address=")
			base := "http://" + regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(console.String())[1]
			gauge := regexp.MustCompile(`jobmill_broker_failing\{.*\} (\d)`)

			eventually(t, "an error is logged", func() bool {
				return regexp.MustCompile(`level=ERROR msg="cannot receive.*` + c.advice).MatchString(
					b.log.String() + h.log.String())
			})
			assert.Equal(t, "not ready\n", get(base+"/readyz"))
			assert.Equal(t, "1", gauge.FindStringSubmatch(get(base + "/metrics"))[1])

			control(t, peer, "allow", entity)
			eventually(t, "it is ready, with nothing to receive", func() bool { return get(base+"/readyz") == "ok\n" })
			assert.Equal(t, "0", gauge.FindStringSubmatch(get(base + "/metrics"))[1])
		})
	}
}

func TestAMistypedEntityIsUnhealthy(t *testing.T) {
	t.Parallel()
	b, h, health := newPeerBus(t), newPeerHub(t), &work.Health{}
	b.cfg.QueueName, b.cfg.Telemetry.Health = "missing", health
	h.cfg.EventHubName, h.cfg.Telemetry.Health = "missing", health
	stopBus := b.consume(doingNothing())
	_, stopHub := h.consume(doingNothing())
	eventually(t, "both fail", func() bool { return health.Failing() == 2 })
	stopBus()
	stopHub()
	assert.Zero(t, health.Failing())
}

func TestKeysRotatedInTheVaultAreFetchedPastTheCache(t *testing.T) {
	b, h, identity, certificate := newPeerBus(t), newPeerHub(t), testenv.StartIdentity(t), env.Certificate(t)
	identity.Setenv(t)
	vault := testenv.StartVault(t, certificate, identity, nil)
	useKeys := func(brokerKey, storageKey string) {
		vault.Set("bus", testenv.EmulatorConnectionString(b.Address, brokerKey))
		vault.Set("sender", testenv.EmulatorConnectionString(b.Address, brokerKey))
		vault.Set("hub", testenv.EmulatorConnectionString(h.Address, brokerKey))
		vault.Set("storage", h.azurite.ConnectionString(testenv.FirstAccount, storageKey))
	}
	useKeys("revoked", "b2xk")
	h.send(0, body(0))
	handled, senders := make(chan string, 10), make(chan *servicebus.Sender[order], 1)
	saying := func(name string) func() work.Handler[order] {
		return func() work.Handler[order] { return func(context.Context, order) error { handled <- name; return nil } }
	}
	runHost(t, h.log, map[string]string{
		"KeyVault_VaultUrl": vault.URL, "KeyVault_UseManagedIdentity": "true",
		"KeyVault_ClientId":     testenv.UniqueName("vault"),
		"Bus__ConnectionString": "$$bus$$", "Out__ConnectionString": "$$sender$$", "Hub__ConnectionString": "$$hub$$",
		"Hub__Storage__ConnectionString": "$$storage$$", "Hub__Storage__Container": h.cfg.Storage.Container,
	}, []string{"-CACertificatePath", certificate.File}, credential.Provide, keyvault.Provide, msistorage.Provide,
		servicebus.Provide[order]("Bus", servicebus.Config{QueueName: b.cfg.QueueName}, saying("bus")),
		eventhub.Provide[order]("Hub", eventhub.Config{EventHubName: h.cfg.EventHubName}, saying("hub")),
		servicebus.ProvideSender[order]("Out", servicebus.SenderConfig{QueueName: b.cfg.QueueName}),
		host.Add(host.Checks, func(s *servicebus.Sender[order]) func(context.Context) error { senders <- s; return nil }),
	)
	h.log.await(t, "cannot receive from Service Bus")
	h.log.await(t, "cannot list the hub's partitions")
	useKeys("fresh", msistorage.EmulatorKey)
	require.NoError(t, next(t, senders).Send(t.Context(), order{}))
	assert.ElementsMatch(t, []string{"bus", "hub"}, []string{next(t, handled), next(t, handled)})
}
