package dashboard

import (
	"math"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

// The grid on which a chart is drawn.
const chartHeight, barWidth = 100, 10

// chart is stacked bars.
type chart struct {
	Title, Summary, Unit string
	Top, Middle          string // The labels of the scale.
	Width                int
	Bars                 []bar
	From, Halfway        time.Time
	Empty                bool
}

type bar struct {
	X     int
	At    time.Time
	Text  string
	Parts []part
}

type part struct {
	Class     string
	Y, Height float64
}

func (b *bar) stack(class string, value float64) {
	if value > 0 {
		b.Parts = append(b.Parts, part{Class: class, Height: value})
	}
}

func sumMinutes(minutes []queue.Minute, each int) (sums []queue.Minute) {
	for some := range slices.Chunk(minutes, each) {
		sum := queue.Minute{At: some[0].At}
		for _, m := range some {
			sum.Started += m.Started
			sum.Succeeded += m.Succeeded
			sum.Retried += m.Retried
			sum.Failed += m.Failed
			sum.Waited += min(m.Waited, math.MaxInt64-sum.Waited) // A million jobs that waited a day each would overflow.
		}
		sums = append(sums, sum)
	}
	return sums
}

func charts(history []queue.Minute, step time.Duration) []chart {
	done, failed, waited := make([]bar, len(history)), make([]bar, len(history)), make([]bar, len(history))
	number, span := operate.Number, operate.Span
	all := sumMinutes(history, len(history))[0]
	var allWaited float64
	failures := func(m queue.Minute) string { return number(m.Failed) + " failed, " + number(m.Retried) + " retried" }
	for i, m := range history {
		wait := m.Waited / time.Duration(max(m.Started, 1))
		done[i] = bar{X: barWidth * i, At: m.At, Text: number(m.Succeeded) + " succeeded"}
		done[i].stack("succeeded", float64(m.Succeeded))
		failed[i] = bar{X: barWidth * i, At: m.At, Text: failures(m)}
		failed[i].stack("failed", float64(m.Failed))
		failed[i].stack("retried", float64(m.Retried))
		waited[i] = bar{X: barWidth * i, At: m.At, Text: span(wait) + " on average"}
		waited[i].stack("running", float64(wait)/float64(time.Millisecond))
		allWaited += float64(m.Waited)
	}
	count := func(value float64) string { return number(int(value)) }
	milliseconds := func(value float64) string { return span(time.Duration(value) * time.Millisecond) }
	per := span(step)
	if step == time.Minute {
		per = "minute"
	}
	averageWait := time.Duration(allWaited / float64(max(all.Started, 1)))
	return []chart{
		newChart("Throughput", "jobs per "+per, number(all.Succeeded)+" succeeded", done, count),
		newChart("Failures", "attempts per "+per, failures(all), failed, count),
		newChart("Waiting time", "from ready to start", span(averageWait)+" on average", waited, milliseconds),
	}
}

// newChart scales bars, whose parts come with their values as heights.
func newChart(title, unit, summary string, bars []bar, label func(float64) string) chart {
	var tallest float64
	for _, b := range bars {
		var height float64
		for _, p := range b.Parts {
			height += p.Height
		}
		tallest = max(tallest, height)
	}
	magnitude := math.Pow(10, math.Floor(math.Log10(max(tallest/2, 1))))
	top := 2 * max(math.Ceil(tallest/2/magnitude), 1) * magnitude // Its half is round too.
	for _, b := range bars {
		y := float64(chartHeight)
		for i := range b.Parts {
			p := &b.Parts[i]
			p.Height = max(math.Round(p.Height/top*chartHeight), 1)
			y -= p.Height
			p.Y = y
		}
	}
	return chart{
		Title: title, Summary: summary, Unit: unit, Top: label(top), Middle: label(top / 2), Empty: tallest == 0,
		Width: barWidth * len(bars), Bars: bars, From: bars[0].At, Halfway: bars[len(bars)/2].At,
	}
}
