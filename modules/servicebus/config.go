package servicebus

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	maxWindow   = 5000 // The SDK asks for no more messages at once.
	maxSessions = 500  // Each has a connection of its own.
)

// Config describes a [Consumer]. It needs a connection, and a queue or a subscription.
type Config struct {
	broker.Connection
	QueueName        string // Empty means the connection string's EntityPath.
	TopicPath        string // Likewise, when SubscriptionName is set.
	SubscriptionName string

	// Sessions reads an entity that requires sessions: in order within each, and several at once.
	Sessions bool
	// SessionIdle is how long a session with no message is held before another gets its place. Zero means 2 s.
	SessionIdle time.Duration

	Name        string // Labels logs, spans and metrics. Empty means the queue or the subscription.
	Concurrency int    // Messages handled at once. Zero means 1, or 8 with Sessions.
	Prefetch    int    // Further messages held, locked, ahead of the handlers.
	// MaxWaiting is how many messages may sit out a backoff or a snooze while others take their
	// place. Past it, the consumer slows down. Zero means 100, or Concurrency if that is more.
	MaxWaiting int
	// Policy has by default a timeout of 30 min and a backoff from 5 s to 5 min. An attempt is a
	// delivery; without MaxAttempts, the entity's MaxDeliveryCount is the only limit.
	Policy work.Policy
	Grace  time.Duration // How long handlers may go on at shutdown. Zero means 20 s.

	// DeduplicateByID makes the bridge take messages with the same id for one, as from a sender that repeats
	// itself. By default only a redelivery is a duplicate.
	DeduplicateByID bool

	// Optional lets [Provide] add nothing when the settings give no connection.
	Optional  bool `settings:"-"`
	Telemetry work.Telemetry
}

// These are the defaults of [Config].
const (
	defaultSessions       = 8
	defaultMaxWaiting     = 100
	defaultGrace          = 20 * time.Second
	defaultTimeout        = 30 * time.Minute
	defaultFirstBackoff   = 5 * time.Second
	defaultLongestBackoff = 5 * time.Minute
)

// complete checks cfg and fills in its defaults.
func (cfg *Config) complete(endpoint broker.Endpoint) error {
	if cfg.SubscriptionName != "" {
		cfg.TopicPath = cmp.Or(cfg.TopicPath, endpoint.Entity)
	} else if cfg.TopicPath == "" {
		cfg.QueueName = cmp.Or(cfg.QueueName, endpoint.Entity)
	}
	if cfg.Sessions {
		cfg.Concurrency = cmp.Or(cfg.Concurrency, defaultSessions)
	}
	cfg.Concurrency = cmp.Or(cfg.Concurrency, 1)
	switch {
	case cfg.QueueName != "" && cfg.TopicPath+cfg.SubscriptionName != "":
		return errors.New("set QueueName, or TopicPath and SubscriptionName, not both")
	case cfg.QueueName == "" && (cfg.TopicPath == "" || cfg.SubscriptionName == ""):
		return errors.New("set QueueName, or both TopicPath and SubscriptionName")
	case endpoint.Entity != "" && !strings.EqualFold(endpoint.Entity, cfg.QueueName+cfg.TopicPath):
		return errors.New("the connection string's EntityPath is another queue or topic; make them agree")
	case cfg.Concurrency < 0 || cfg.Prefetch < 0 || cfg.Prefetch > maxWindow-cfg.Concurrency:
		return fmt.Errorf("field Concurrency is %d and Prefetch is %d; neither may be negative, nor their sum above %d",
			cfg.Concurrency, cfg.Prefetch, maxWindow)
	case cfg.Sessions && (cfg.Prefetch > 0 || cfg.Concurrency > maxSessions):
		return fmt.Errorf("with Sessions, omit Prefetch and set Concurrency to at most %d", maxSessions)
	case cfg.SessionIdle != 0 && cfg.SessionIdle < 100*time.Millisecond:
		return fmt.Errorf("field SessionIdle is %v; set it to 100ms or more, or omit it for 2s", cfg.SessionIdle)
	case cfg.MaxWaiting < 0:
		return fmt.Errorf("field MaxWaiting is %d; set it above 0, or omit it for 100", cfg.MaxWaiting)
	case cfg.Grace < 0:
		return fmt.Errorf("field Grace is %v; set it above 0, or omit it for 20s", cfg.Grace)
	}
	cfg.Name = cmp.Or(cfg.Name, cfg.path())
	cfg.MaxWaiting = cmp.Or(cfg.MaxWaiting, max(defaultMaxWaiting, cfg.Concurrency))
	cfg.SessionIdle = cmp.Or(cfg.SessionIdle, 2*time.Second)
	cfg.Grace = cmp.Or(cfg.Grace, defaultGrace)
	cfg.Policy = cfg.Policy.Or(work.Policy{
		Timeout: defaultTimeout, MaxAttempts: math.MaxInt32,
		Backoff: work.Backoff{Initial: defaultFirstBackoff, Max: defaultLongestBackoff},
	})
	return nil
}

func (cfg *Config) path() string {
	return cmp.Or(cfg.QueueName, cfg.TopicPath+"/subscriptions/"+cfg.SubscriptionName)
}
