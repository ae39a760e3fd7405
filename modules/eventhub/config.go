package eventhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// Skip is what an [OnError] returns to let the checkpoint pass an event that failed.
var Skip = errors.New("skip the event") //nolint:revive,staticcheck // It is a decision and no failure, like fs.SkipDir.

// OnError receives an event whose attempts are used up, or whose error is permanent, and again after
// each further failure. Unless it returns [Skip], the event is tried again and its partition waits.
// Partitions call it at the same time.
type OnError func(ctx context.Context, event *Event, err error) error

const (
	maxPrefetch        = 5000 // This is the SDK's limit.
	maxBalanceInterval = 24 * time.Hour
)

// Config describes a [Consumer]. It needs a connection, a hub and a container.
type Config struct {
	broker.Connection
	EventHubName  string // Empty means the connection string's EntityPath.
	ConsumerGroup string // Empty means "$Default".

	// Checkpoints is an existing container. It holds the checkpoints, and who owns each partition.
	Checkpoints *container.Client `settings:"-"`
	// Storage is where [Provide] finds that container, if Checkpoints is nil.
	Storage Storage

	// A partition with no checkpoint is read from its earliest event, unless one of these is set.
	StartAt       time.Time // Only events from this time on.
	StartAtLatest bool      // Only events that come after Run has begun.

	Name         string        // Labels logs, spans and metrics. Empty means the hub.
	Prefetch     int           // Events that the SDK fetches ahead in each partition. Zero means 300.
	BatchSize    int           // The most events in a batch, and the most read ahead of the handler. Zero means 300.
	MinBatchSize int           // A batch waits for this many events. Zero means 1: it takes what has arrived.
	MaxWait      time.Duration // The longest such wait. Zero means 10 s.

	CheckpointInterval time.Duration // Between a partition's checkpoints. Zero means 5 s.
	BalanceInterval    time.Duration // Between renewals of ownership, and readings of the lag. Zero means 30 s.
	OwnershipExpiry    time.Duration // After this long without a renewal, a partition is free. Zero means 4 intervals.

	Policy  work.Policy   // By default a timeout of 30 min, 4 attempts, and a backoff from 1 s to 1 min.
	Grace   time.Duration // How long handlers may go on at shutdown. Zero means 20 s.
	OnError OnError       // Nil skips nothing.

	// Optional lets [Provide] add nothing when the settings give no connection.
	Optional  bool `settings:"-"`
	Telemetry work.Telemetry

	currentCheckpoints func(context.Context) (*container.Client, error) // Nil means always Checkpoints.
}

func (cfg *Config) checkpoints(ctx context.Context) (*container.Client, error) {
	if cfg.currentCheckpoints == nil {
		return cfg.Checkpoints, nil
	}
	return cfg.currentCheckpoints(ctx)
}

// Storage names a blob container.
type Storage struct {
	ConnectionString string // Or the URL or the name of the account, for a managed identity.
	Container        string
}

// These are the defaults of [Config].
const (
	defaultPrefetch           = 300
	defaultBatchSize          = 300
	defaultMaxWait            = 10 * time.Second
	defaultGrace              = 20 * time.Second
	defaultCheckpointInterval = 5 * time.Second
	defaultBalanceInterval    = 30 * time.Second
	defaultIntervalsToExpiry  = 4
	defaultTimeout            = 30 * time.Minute
	defaultAttempts           = 4
)

// complete checks cfg and fills in its defaults.
func (cfg *Config) complete(endpoint broker.Endpoint) (err error) {
	cfg.EventHubName, err = hubName(cfg.EventHubName, endpoint)
	if err != nil {
		return err
	}
	cfg.ConsumerGroup = cmp.Or(cfg.ConsumerGroup, "$Default")
	cfg.Name = cmp.Or(cfg.Name, cfg.EventHubName)
	cfg.Prefetch = cmp.Or(cfg.Prefetch, defaultPrefetch)
	cfg.BatchSize = cmp.Or(cfg.BatchSize, defaultBatchSize)
	cfg.MinBatchSize = cmp.Or(cfg.MinBatchSize, 1)
	cfg.MaxWait = cmp.Or(cfg.MaxWait, defaultMaxWait)
	cfg.Grace = cmp.Or(cfg.Grace, defaultGrace)
	cfg.CheckpointInterval = cmp.Or(cfg.CheckpointInterval, defaultCheckpointInterval)
	cfg.BalanceInterval = cmp.Or(cfg.BalanceInterval, defaultBalanceInterval)
	cfg.OwnershipExpiry = cmp.Or(cfg.OwnershipExpiry, defaultIntervalsToExpiry*cfg.BalanceInterval)
	cfg.Policy = cfg.Policy.Or(work.Policy{Timeout: defaultTimeout, MaxAttempts: defaultAttempts})
	cfg.Policy.Backoff.Max = cmp.Or(cfg.Policy.Backoff.Max, max(cfg.Policy.Backoff.Initial, time.Minute))

	switch {
	case cfg.Checkpoints == nil:
		return errors.New("set Checkpoints to a blob container, " +
			"or in the settings Storage:ConnectionString and Storage:Container")
	case cfg.StartAtLatest && !cfg.StartAt.IsZero():
		return errors.New("set StartAt or StartAtLatest, not both")
	case !cfg.StartAt.IsZero() && (cfg.StartAt.Year() < 1970 || cfg.StartAt.Year() > 9999):
		return fmt.Errorf("field StartAt is in the year %d; set it from 1970 to 9999, or omit it", cfg.StartAt.Year())
	case cfg.Prefetch < 0 || cfg.Prefetch > maxPrefetch:
		return fmt.Errorf("field Prefetch is %d; set it from 1 to %d, or omit it for 300", cfg.Prefetch, maxPrefetch)
	case cfg.BatchSize < 0 || cfg.BatchSize > maxPrefetch:
		return fmt.Errorf("field BatchSize is %d; set it from 1 to %d, or omit it for 300", cfg.BatchSize, maxPrefetch)
	case cfg.MinBatchSize < 0 || cfg.MinBatchSize > cfg.BatchSize:
		return fmt.Errorf("field MinBatchSize is %d; set it from 1 to BatchSize, which is %d",
			cfg.MinBatchSize, cfg.BatchSize)
	case min(cfg.MaxWait, cfg.Grace, cfg.CheckpointInterval, cfg.BalanceInterval) < 0:
		return errors.New("one of MaxWait, Grace, CheckpointInterval and BalanceInterval is negative; set it above 0, or omit it")
	case cfg.BalanceInterval > maxBalanceInterval:
		return fmt.Errorf("field BalanceInterval is %v; set it to at most 24h, or omit it for 30s", cfg.BalanceInterval)
	case cfg.OwnershipExpiry < 2*cfg.BalanceInterval:
		return fmt.Errorf("field OwnershipExpiry is %v; set it to at least twice BalanceInterval, which is %v",
			cfg.OwnershipExpiry, cfg.BalanceInterval)
	}
	return nil
}

// hubName returns the hub that EventHubName and the connection string agree on.
func hubName(given string, endpoint broker.Endpoint) (string, error) {
	name := cmp.Or(given, endpoint.Entity)
	switch {
	case name == "":
		return "", errors.New("set EventHubName, or use a connection string with an EntityPath")
	case endpoint.Entity != "" && !strings.EqualFold(endpoint.Entity, name):
		return "", errors.New("the connection string's EntityPath is not EventHubName; make them agree")
	}
	return name, nil
}
