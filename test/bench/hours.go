package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/test/cluster/inprocess"
)

const hoursCommand = "count-hours"

// idleHours is the job that virtualHours gives to countHours.
type idleHours struct {
	Scenario azuresim.Scenario
	Groups   []string
	Hours    int
	// Period is the time from one Refresh to the next.
	Period time.Duration
}

// virtualHours counts azscaler's calls over hours. It lists a quiet set about once an hour, which a few minutes of
// real time would miss.
func (b *bench) virtualHours(ctx context.Context) error {
	if !b.wants("hours") || !slices.Contains(b.providers, azscaler) {
		return nil
	}
	job := idleHours{Hours: b.hours, Period: scanInterval}
	job.Scenario, job.Groups = b.fleet()
	if loops := b.of(loopTime, azscaler); len(loops) > 0 {
		job.Period += time.Duration(loops.mean() * float64(time.Second))
	}
	data, err := json.Marshal(job)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	output, err := exec.CommandContext(ctx, self, hoursCommand, string(data)).CombinedOutput()
	if err != nil {
		return fmt.Errorf("counting calls in virtual time: %w\n%s", err, output)
	}
	for line := range strings.Lines(string(output)) {
		var calls float64
		if _, err := fmt.Sscanf(line, "calls %g", &calls); err == nil {
			b.add(hourlyCalls, azscaler, calls)
		}
	}
	return nil
}

// countHours ends the process. Virtual time is to be had only inside a test, so it runs as one.
func countHours(encoded string) error {
	var job idleHours
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	testing.Main(func(_, _ string) (bool, error) { return true, nil },
		[]testing.InternalTest{{Name: "IdleHours", F: func(t *testing.T) { synctest.Test(t, job.run) }}}, nil, nil)
	return nil
}

// run prints the calls of each hour but the first, which has the start-up and few of the backstop listings.
func (job idleHours) run(t *testing.T) {
	provider, sim := inprocess.Provider(t, job.Scenario, job.Groups...)
	var nodes []*corev1.Node
	for _, m := range sim.Machines() {
		node := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: m.ProviderID}}
		node.Name = m.HostName
		nodes = append(nodes, node)
	}
	time.Sleep(time.Minute)
	for hour := range 1 + job.Hours {
		earlier := len(sim.Calls())
		for end := time.Now().Add(time.Hour); time.Now().Before(end); time.Sleep(job.Period) {
			if err := provider.Refresh(t.Context()); err != nil {
				t.Fatal(err)
			}
			for _, node := range nodes {
				if provider.NodeGroupForNode(node) == nil {
					t.Fatalf("%s has no group", node.Name)
				}
			}
		}
		if hour > 0 {
			fmt.Println("calls", count(sim.Calls()[earlier:], func(call azuresim.Call) bool { return !call.Auth }))
		}
	}
}
