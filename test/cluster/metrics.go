package cluster

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Sum adds up the series of a metric, in Prometheus's text format, that have all the labels, each written key="value".
func Sum(exposition, metric string, labels ...string) (float64, error) {
	var sum float64
	for line := range strings.Lines(exposition) {
		if !strings.HasPrefix(line, metric+"{") && !strings.HasPrefix(line, metric+" ") ||
			slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		if err != nil {
			return 0, fmt.Errorf("reading %s: %w", metric, err)
		}
		sum += value
	}
	return sum, nil
}

// Loops returns how many loops an autoscaler has finished, and how long they took in all, by its own clock.
func Loops(ctx context.Context, autoscaler *Service) (int, time.Duration, error) {
	exposition, err := autoscaler.Get(ctx, "/metrics")
	if err != nil {
		return 0, 0, err
	}
	const metric, mainLoop = "cluster_autoscaler_function_duration_seconds", `function="main"`
	count, err := Sum(exposition, metric+"_count", mainLoop)
	if err != nil {
		return 0, 0, err
	}
	seconds, err := Sum(exposition, metric+"_sum", mainLoop)
	return int(count), time.Duration(seconds * float64(time.Second)), err
}
