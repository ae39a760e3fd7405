package flagrefresh

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

// SectionName is the section that holds [Settings].
const SectionName = "FeatureFlags"

// Settings say where the flags are. With neither a path nor a connection string, there are none.
type Settings struct {
	ConnectionString string // The storage account that has content/flags.json.
	Path             string // A local file, which wins over the account.
	Intervals
}

// Intervals is the pause between fetches, in its two spellings. Zero means one minute.
type Intervals struct {
	RefreshInterval time.Duration
	RefreshInternal time.Duration // As NuGet.Jobs spells it.
}

// Validate refuses a negative interval.
func (i Intervals) Validate() error {
	if min(i.RefreshInterval, i.RefreshInternal) < 0 {
		return errors.New("RefreshInterval must be above 0")
	}
	return nil
}

type dependencies struct {
	dig.In
	Settings  *settings.Settings
	Storage   *msistorage.Clients `optional:"true"`
	Telemetry work.Telemetry      `optional:"true"`
}

// Provide adds a *[Refresher] that follows the container's *[settings.Settings], its first load to the
// group "checks", and its loop to "support". Flags in a blob also need [msistorage.Provide].
func Provide(c *dig.Container) error {
	return errors.Join(
		c.Provide(func(in dependencies) (*Refresher, error) {
			r, err := New(in.fetch, Config{Telemetry: in.Telemetry})
			if err == nil {
				r.interval = in.interval
			}
			return r, err
		}),
		c.Provide(func(r *Refresher) func(context.Context) error { return r.Load }, dig.Group("checks")),
		c.Provide(func(r *Refresher) func(context.Context) error { return r.Run }, dig.Group("support")),
	)
}

func (in dependencies) interval() time.Duration {
	var i Intervals
	_ = in.Settings.File().Bind(context.Background(), SectionName, &i, nil) // fetch reports what is wrong.
	return cmp.Or(i.RefreshInterval, i.RefreshInternal)
}

func (in dependencies) fetch(ctx context.Context, known string) (text []byte, version string, err error) {
	err = settings.RetryRefused(ctx, msistorage.IsRefusal, func(ctx context.Context) (err error) {
		text, version, err = in.fetchOnce(ctx, known)
		return err
	})
	return text, version, err
}

func (in dependencies) fetchOnce(ctx context.Context, known string) ([]byte, string, error) {
	var s Settings
	switch err := in.Settings.Bind(ctx, SectionName, &s); {
	case err != nil:
		return nil, "", err
	case s.Path != "":
		return File(s.Path)(ctx, known)
	case s.ConnectionString == "":
		return nil, "", ErrNoSource
	case in.Storage == nil:
		return nil, "", errors.New("flags in a blob need msistorage.Provide; add it to the program")
	}
	blobs, err := in.Storage.Blobs(s.ConnectionString)
	if err != nil {
		return nil, "", err
	}
	return Blob(blobs.Container(ContainerName).NewBlobClient(BlobName))(ctx, known)
}
