package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/dfs/dfs/internal/meter"
)

const prefix = "dfs_"

// collector reads a daemon's own counters at each scrape, so that the daemon does
// no work for metrics that nobody asks for.
type collector func(gatherer)

// Describe names nothing, since the metrics of a master depend on whether it leads.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) { c(gatherer{metrics: metrics}) }

// gatherer takes the metrics of one scrape.
type gatherer struct {
	metrics chan<- prometheus.Metric
	labels  prometheus.Labels
}

func (g gatherer) with(label, value string) gatherer {
	return gatherer{g.metrics, prometheus.Labels{label: value}}
}

func (g gatherer) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(prefix+name, help, nil, g.labels)
}

func (g gatherer) gauge(name, help string, value uint64) {
	g.metrics <- prometheus.MustNewConstMetric(g.describe(name, help), prometheus.GaugeValue, float64(value))
}

func (g gatherer) counter(name, help string, value uint64) {
	g.metrics <- prometheus.MustNewConstMetric(g.describe(name+"_total", help), prometheus.CounterValue, float64(value))
}

func (g gatherer) histogram(name, help string, sum meter.Sum) {
	buckets, below := map[float64]uint64{}, uint64(0)
	for i, count := range sum.Counts[:meter.Buckets-1] {
		below += count
		buckets[meter.Bound(i).Seconds()] = below
	}
	g.metrics <- prometheus.MustNewConstHistogram(g.describe(name+"_seconds", help), sum.Count(), time.Duration(sum.Nanos).Seconds(), buckets)
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
