package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

func interfaceCases() []benchCase {
	return []benchCase{
		{"channel", channelRate}, {"servicebus", serviceBusRate}, {"eventhub", eventHubRate}, {"sends", concurrentSends},
		{"lookups", cachedLookups},
		{"start", jobStart}, {"filehash", fileHashing}, {"lines", enqueueLines}, {"reads", operatorReads}, {"search", textSearch},
	}
}

func channelRate(b *bench) ([]row, error) {
	r, err := b.goBench("modules/channel", "Channel/(bare|bounded)", "500ms")
	if err != nil {
		return nil, err
	}
	bare := r["Channel/bare"].nanoseconds
	return []row{
		within("channel, unbounded", r["Channel/unbounded"].nanoseconds, bare, "ns", 1.5, "a bare channel"),
		within("channel, bounded", r["Channel/bounded"].nanoseconds, bare, "ns", 1.5, "a bare channel"),
	}, nil
}

func serviceBusRate(b *bench) ([]row, error) {
	r, err := b.goBench("testing/brokers", "ServiceBus", "10000x")
	if err != nil {
		return nil, err
	}
	return []row{
		share("Service Bus, one at a time", r["ServiceBus/jobmill/1"].rate(), r["ServiceBus/bare/1"].rate(), 90, "a bare SDK loop"),
		share("Service Bus, 64 at a time", r["ServiceBus/jobmill/64"].rate(), r["ServiceBus/bare/64"].rate(), 90, "a bare SDK loop"),
	}, nil
}

func eventHubRate(b *bench) ([]row, error) {
	r, err := b.goBench("testing/brokers", "EventHub/(bare|single|batch)", "50000x")
	if err != nil {
		return nil, err
	}
	return []row{
		share("Event Hubs, one at a time", r["EventHub/single"].rate(), r["EventHub/bare"].rate(), 90, "a bare SDK loop"),
		share("Event Hubs, in batches", r["EventHub/batch"].rate(), r["EventHub/bare"].rate(), 90, "a bare SDK loop"),
	}, nil
}

func concurrentSends(b *bench) ([]row, error) {
	r, err := b.goBench("testing/brokers", "Send", "5000x")
	if err != nil {
		return nil, err
	}
	var rows []row
	for _, broker := range []struct{ name, title string }{{"servicebus", "Service Bus"}, {"eventhub", "Event Hubs"}} {
		rate := func(how string) float64 { return r["Send/"+broker.name+"/"+how].rate() }
		rows = append(rows,
			share(broker.title+", sending from one caller", rate("jobmill/1"), rate("bare/1"), 90, "a bare SDK loop"),
			share(broker.title+", sending from 64 callers", rate("jobmill/64"), rate("bare/64"), 300, "one SDK call each"))
	}
	return rows, nil
}

func cachedLookups(b *bench) ([]row, error) {
	secrets, secretErr := b.goBench("modules/secretinject", "CachedSecret", "200ms")
	flags, flagErr := b.goBench("modules/flagrefresh", "Check", "200ms")
	flag := slowest(flags)
	return []row{
		under("A cached secret", slowest(secrets).nanoseconds, 100, "ns"),
		under("The slowest kind of flag check", flag.nanoseconds, 100, "ns"),
		judged("", fmt.Sprintf("%.0f allocations", flag.allocations), "allocates nothing", flag.allocations == 0),
	}, errors.Join(secretErr, flagErr)
}

func enqueueLines(b *bench) ([]row, error) {
	const jobs = 200_000
	command, err := b.goBench("cmd/jobmill", "EnqueueLines", fmt.Sprint(jobs, "x"))
	if err != nil {
		return nil, err
	}
	library, err := b.medians(func() (rate []float64, _ error) {
		err := b.onFresh(func(d *database) error {
			figure, err := d.enqueue(jobs, shape{})
			rate = []float64{figure}
			return err
		})
		return rate, err
	})
	if err != nil {
		return nil, err
	}
	return []row{share("jobmill enqueue from JSON lines", command["EnqueueLines"].rate(), library[0], 70, "the library's bulk rate")}, nil
}

func operatorReads(b *bench) ([]row, error) {
	// Its exit code only repeats what its figures say.
	stored := strconv.Itoa(2_500_000 / b.shrink)
	report, err := b.goTool("run", repository+"testing/dashbench", "-stored", stored, "-rounds", strconv.Itoa(b.runs))
	kept := regexp.MustCompile(`Workers keep (\d+)%`).FindStringSubmatch(report)
	if kept == nil {
		return nil, errors.Join(errors.New("dashbench gave no figures"), err)
	}
	slowestOf := func(start string) (slowest float64) {
		for _, median := range regexp.MustCompile(`(?m)^`+start+`.* ([\d.]+)ms +[\d.]+ms`).FindAllStringSubmatch(report, -1) {
			milliseconds, _ := strconv.ParseFloat(median[1], 64)
			slowest = max(slowest, milliseconds)
		}
		return slowest
	}
	percent, _ := strconv.Atoi(kept[1])
	return []row{
		under("The slowest dashboard page, while workers drain", slowestOf("/"), 100, "ms"),
		under("The slowest read command, while workers drain", slowestOf("jobmill "), 100, "ms"),
		judged("Drain with ten pages or commands a second", kept[1]+"%", "90% of the plain drain", percent >= 90),
	}, nil
}

// textSearch looks for the oldest of many small jobs.
func textSearch(b *bench) (rows []row, _ error) {
	const jobs, needle = 200_000, "needle@example.com"
	err := b.onFresh(func(d *database) error {
		_, err := sendMail.Enqueue(d.ctx, d.q, mail{To: needle})
		if err := errors.Join(err, backlog(shape{})(d, jobs-1)); err != nil {
			return err
		}
		took, err := b.medians(func() ([]float64, error) {
			began := time.Now()
			for page := (queue.Page{}); ; {
				found, err := d.q.List(d.ctx, queue.Filter{Text: needle}, page)
				if err != nil || len(found.Jobs) > 0 {
					return []float64{milliseconds(time.Since(began))}, err
				}
				if found.Next == nil {
					return nil, errors.New("the search has missed the job")
				}
				page.After = found.Next
			}
		})
		if err == nil {
			rows = []row{under("A search for text in 200,000 small payloads", took[0], 1000, "ms")}
		}
		return err
	})
	return rows, err
}
