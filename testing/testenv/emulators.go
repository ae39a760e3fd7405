package testenv

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"

	"github.com/jobmill/jobmill/modules/work"
)

const (
	serviceBusImage = "mcr.microsoft.com/azure-messaging/servicebus-emulator:latest"
	eventHubsImage  = "mcr.microsoft.com/azure-messaging/eventhubs-emulator:latest"
	storageAlias    = "storage" // The host name of the container in which an emulator keeps its data.
)

type object = map[string]any

// emulator is one of Microsoft's broker emulators, with the container that it stores its data in.
type emulator struct {
	amqpPort, healthPort string

	image, configPath string
	env               map[string]string
	config            object
	storage           testcontainers.ContainerRequest
}

// entities returns count copies of fields, each with a numbered name.
func entities(kind string, count int, fields object) (all []object) {
	for i := range count {
		entity := object{"Name": fmt.Sprint(kind, i+1)}
		for name, value := range fields {
			entity[name] = value
		}
		all = append(all, entity)
	}
	return all
}

func (e *Env) startServiceBusEmulator(ctx context.Context, em emulator) error {
	password := "aA1-" + rand.Text()
	receiving := object{"LockDuration": "PT5S", "MaxDeliveryCount": 10, "DefaultMessageTimeToLive": "PT1H"}
	em.image, em.configPath = serviceBusImage, "/ServiceBus_Emulator/ConfigFiles/Config.json"
	em.env = map[string]string{"ACCEPT_EULA": "Y", "SQL_SERVER": storageAlias, "MSSQL_SA_PASSWORD": password}
	em.storage = testcontainers.ContainerRequest{
		Image: sqlServerImage, Env: map[string]string{"ACCEPT_EULA": "Y", "MSSQL_SA_PASSWORD": password},
	}
	em.config = object{"Logging": object{"Type": "Console"}, "Namespaces": []object{{
		"Name":   "sbemulatorns",
		"Queues": entities("queue", queueCount, object{"Properties": receiving}),
		"Topics": entities("topic", topicCount, object{
			"Properties":    object{"DefaultMessageTimeToLive": "PT1H"},
			"Subscriptions": []object{{"Name": Subscription, "Properties": receiving}},
		}),
	}}}
	return e.startEmulator(ctx, em)
}

func (e *Env) startEventHubsEmulator(ctx context.Context, em emulator) error {
	em.image, em.configPath = eventHubsImage, "/Eventhubs_Emulator/ConfigFiles/Config.json"
	em.env = map[string]string{"ACCEPT_EULA": "Y", "BLOB_SERVER": storageAlias, "METADATA_SERVER": storageAlias}
	em.storage = testcontainers.ContainerRequest{Image: azuriteImage, Cmd: []string{
		"azurite", "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--blobHost", "0.0.0.0",
		"--queueHost", "0.0.0.0", "--tableHost", "0.0.0.0",
	}}
	em.config = object{"LoggingConfig": object{"Type": "Console"}, "NamespaceConfig": []object{{
		"Type": "EventHub", "Name": "emulatorNs1",
		"Entities": entities("hub", hubCount, object{"PartitionCount": Partitions, "ConsumerGroups": []object{}}),
	}}}
	return e.startEmulator(ctx, em)
}

func (e *Env) startEmulator(ctx context.Context, em emulator) error {
	config, err := json.Marshal(object{"UserConfig": em.config})
	if err != nil {
		return err
	}
	var shared *testcontainers.DockerNetwork
	if err := work.Recover(func() (err error) { shared, err = network.New(ctx); return err }); err != nil {
		return fmt.Errorf("create a network: %w", err)
	}
	e.onExit(func() error { return shared.Remove(context.WithoutCancel(ctx)) })
	em.storage.Networks, em.storage.NetworkAliases = []string{shared.Name}, map[string][]string{shared.Name: {storageAlias}}
	if err := e.startContainer(ctx, nil, em.storage); err != nil {
		return err
	}
	if err := e.startContainer(ctx, map[string]string{"5672": em.amqpPort, "5300": em.healthPort},
		testcontainers.ContainerRequest{
			Image: em.image, Env: em.env, Networks: []string{shared.Name},
			Files: []testcontainers.ContainerFile{
				{Reader: bytes.NewReader(config), ContainerFilePath: em.configPath, FileMode: 0o644},
			},
		}); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://127.0.0.1:"+em.healthPort+"/health", nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("its health is %s", response.Status)
		}
		return nil
	})
}
