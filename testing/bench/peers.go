package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
)

func values(f queuebench.Figures) []float64 {
	return []float64{f.BulkEnqueue, f.ConcurrentEnqueue, f.Drain, f.Pickup}
}

func figuresOf(v []float64) queuebench.Figures {
	return queuebench.Figures{BulkEnqueue: v[0], ConcurrentEnqueue: v[1], Drain: v[2], Pickup: v[3]}
}

// readPeers returns the median figures of each peer. A line such as "# slots=10" starts those of another shape.
func readPeers(path string) (map[string]map[string]queuebench.Figures, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	runs, shape := map[[2]string][][]float64{}, ""
	for number, line := range strings.Split(string(text), "\n") {
		var run queuebench.Figures
		switch name, rest, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case name == "":
		case name == "#":
			shape = rest
		case json.Unmarshal([]byte(rest), &run) != nil:
			return nil, fmt.Errorf("%s:%d: want a name and a JSON object of figures", path, number+1)
		default:
			runs[[2]string{shape, name}] = append(runs[[2]string{shape, name}], values(run))
		}
	}
	peers := map[string]map[string]queuebench.Figures{}
	for key := range runs {
		if peers[key[0]] == nil {
			peers[key[0]] = map[string]queuebench.Figures{}
		}
		peers[key[0]][key[1]] = figuresOf(mediansOf(runs[key]))
	}
	return peers, nil
}

func peerCases() []benchCase {
	varied := func(shape, title string, change func(*queuebench.Workload)) benchCase {
		return benchCase{"peers " + shape, func(b *bench) ([]row, error) {
			load := b.load
			change(&load)
			ours, err := b.fourWorkloads(load)
			return []row{against("Drain with "+title, ours.Drain, b.fasterRiver(shape).Drain, 2, "the faster River")}, err
		}}
	}
	return []benchCase{
		{"peers", againstPeers},
		varied("slots=10", "10 slots", func(w *queuebench.Workload) { w.Slots = 10 }),
		varied("slots=2000", "2,000 slots", func(w *queuebench.Workload) { w.Slots = 2000 }),
		varied("bytes=4000", "4 KB payloads", func(w *queuebench.Workload) { w.Bytes = 4000 }),
	}
}

func (b *bench) fasterRiver(shape string) queuebench.Figures {
	sqlite, postgres := b.peers[shape]["river-sqlite"], b.peers[shape]["river-postgres"]
	pickup := min(sqlite.Pickup, postgres.Pickup)
	if pickup == 0 {
		pickup = max(sqlite.Pickup, postgres.Pickup)
	}
	return queuebench.Figures{
		BulkEnqueue: max(sqlite.BulkEnqueue, postgres.BulkEnqueue), ConcurrentEnqueue: max(sqlite.ConcurrentEnqueue, postgres.ConcurrentEnqueue),
		Drain: max(sqlite.Drain, postgres.Drain), Pickup: pickup,
	}
}

func against(title string, ours, theirs, factor float64, peer string) row {
	target := fmt.Sprintf("%gx %s", factor, peer)
	if theirs == 0 {
		return row{title, perSecond(ours), target, "no peer's figure"}
	}
	return judged(title, fmt.Sprintf("%s, %.2fx %s", perSecond(ours), ours/theirs, perSecond(theirs)), target, ours/theirs >= factor)
}

func againstPeers(b *bench) ([]row, error) {
	ours, err := b.fourWorkloads(b.load)
	river, floor := b.fasterRiver(""), b.peers[""]["floor"]
	if pgstore.IsConnectionString(b.server) {
		return againstPostgresPeers(ours, b.peers[""]["river-postgres"]), err
	}
	return []row{
		against("Bulk enqueue, 1,000 a call", ours.BulkEnqueue, river.BulkEnqueue, 2, "the faster River"),
		against("", ours.BulkEnqueue, floor.BulkEnqueue, .6, "the floor"),
		against("Concurrent enqueue, 32 callers", ours.ConcurrentEnqueue, river.ConcurrentEnqueue, 10, "the faster River"),
		against("", ours.ConcurrentEnqueue, floor.ConcurrentEnqueue, .75, "the floor"),
		against("Drain, until every outcome is stored", ours.Drain, river.Drain, 3, "the faster River"),
		against("", ours.Drain, floor.Drain, .5, "the floor"),
		pickupAgainst(ours.Pickup, river.Pickup, "half the faster River's"),
	}, err
}

func againstPostgresPeers(ours, river queuebench.Figures) []row {
	return []row{
		against("Bulk enqueue, 1,000 a call", ours.BulkEnqueue, river.BulkEnqueue, 2, "River"),
		against("Concurrent enqueue, 32 callers", ours.ConcurrentEnqueue, river.ConcurrentEnqueue, 2, "River"),
		against("Drain, until every outcome is stored", ours.Drain, river.Drain, 2, "River"),
		pickupAgainst(ours.Pickup, river.Pickup, "half River's"),
	}
}

func pickupAgainst(ours, theirs float64, target string) row {
	const title = "Enqueue to start when idle, median"
	if theirs == 0 {
		return row{title, fmt.Sprintf("%.2f ms", ours), target, "no peer's figure"}
	}
	return judged(title, fmt.Sprintf("%.2f ms, %.2fx %.2f ms", ours, ours/theirs, theirs), target, ours <= theirs/2)
}

func (b *bench) fourWorkloads(load queuebench.Workload) (queuebench.Figures, error) {
	medians, err := b.medians(func() (figures []float64, _ error) {
		if b.server != "" {
			result, err := b.onServer(load)
			return values(result), err
		}
		err := b.onFresh(func(d *database) error {
			result, err := load.Measure(b.ctx, d.q)
			figures = values(result)
			return err
		})
		return figures, err
	})
	if err != nil {
		return queuebench.Figures{}, err
	}
	return figuresOf(medians), nil
}

// serverStore is a store on a database server.
type serverStore interface {
	queue.Store
	io.Closer
}

func (b *bench) openServer() (serverStore, error) {
	if pgstore.IsConnectionString(b.server) {
		return pgstore.Open(b.ctx, b.server, pgstore.Config{})
	}
	return sqlserverstore.Open(b.ctx, b.server, sqlserverstore.Config{Telemetry: quiet()})
}

func (b *bench) onServer(load queuebench.Workload) (queuebench.Figures, error) {
	store, err := b.openServer()
	if err != nil {
		return queuebench.Figures{}, err
	}
	defer store.Close()
	return load.MeasureApart(b.ctx, store, quiet())
}
