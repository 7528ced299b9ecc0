package azure

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/azscaler/azscaler/internal/metrics"
	"github.com/azscaler/azscaler/internal/roster"
)

// collector reads the groups' gauges at each scrape.
type collector struct{ roster *roster.Roster }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		metrics.GroupInstances, metrics.GroupTarget, metrics.GroupMin, metrics.GroupMax, metrics.GroupAvailable, metrics.ViewAge, metrics.Active,
	} {
		out <- desc
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	}
	truth := map[bool]float64{true: 1}
	var age time.Duration
	for _, l := range c.roster.List() {
		if l.Retired {
			continue
		}
		s := l.Status()
		gauge(metrics.GroupAvailable, truth[s.Err == nil && s.Known], l.ID())
		if !s.Known {
			continue
		}
		age = max(age, time.Since(s.Confirmed))
		gauge(metrics.GroupTarget, float64(s.Target), l.ID())
		gauge(metrics.GroupMin, float64(l.Min), l.ID())
		gauge(metrics.GroupMax, float64(l.Max), l.ID())
		for state, count := range map[string]int{
			"running": s.Running, "creating": s.Creating, "deleting": s.Deleting, "failed": s.Failed, "parked": s.Parked, "requested": s.Requested,
		} {
			gauge(metrics.GroupInstances, float64(count), l.ID(), state)
		}
	}
	for _, id := range c.roster.Unfound() {
		gauge(metrics.GroupAvailable, 0, id)
	}
	gauge(metrics.ViewAge, age.Seconds())
	gauge(metrics.Active, truth[c.roster.Called()])
}
