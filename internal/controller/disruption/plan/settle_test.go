package plan

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/offering"
	"github.com/azscaler/azscaler/internal/pool/state"
)

func TestARefillWaitsOnlyForWhatCanCome(t *testing.T) {
	// The old node was one of four cores in zone 1, where its pods have their disks.
	owed := func(arrange func(*world)) func(*world) {
		return func(w *world) {
			w.group.Offering.Zone, w.Nodes[0].VM.Phase = "1", state.Missing
			w.record(w.Nodes[0], Move{Phase: Refilling, Reason: Drift, DeleteFirst: true, Since: ago(time.Hour), New: []NewNode{{Group: "g", Zonal: true, Owed: true, After: now}}})
			arrange(w)
		}
	}
	limit := func(w *world, cpus int) {
		w.Allowance = &state.Allowance{Limit: offering.NoLimit, PerVM: map[string]offering.Spending{"g": {VMs: 1, CPUs: 4}, "small": {VMs: 1, CPUs: 2}}}
		w.Allowance.Limit.CPUs = cpus
	}
	const refills = "n0 Refilling ReplacementAdding; pool +%s"
	decide(t, []decision{
		{"its size is short", owed(func(w *world) { w.group.Row.Room = 0; w.offer("small", 2, "1", 1) }), ""},
		{"its size has left the pool", owed(func(w *world) {
			w.group.Row = nil
			w.offer("tiny", 1, "1", 0.1)
			w.offer("small", 2, "1", 1)
			w.offer("arm", 3, "1", 0.5).Template.Labels[corev1.LabelArchStable] = "arm64"
			offerGPU(&Node{Node: w.offer("gpu", 3, "1", 5).Template})
			w.offer("elsewhere", 4, "2", 0.5)
		}), fmt.Sprintf(refills, "small")},
		{"so has its architecture", owed(func(w *world) {
			w.group.Row, w.group.Template.Labels[corev1.LabelArchStable] = nil, "arm64"
			w.offer("huge", 64, "1", 16)
			w.offer("dear", 4, "1", 2)
			w.offer("alike", 4, "1", 1)
		}), fmt.Sprintf(refills, "alike")},
		{"a server that has just started settles for nothing", owed(func(w *world) {
			w.group.Row, w.WatchedSince = nil, ago(9*time.Minute)
			w.offer("small", 2, "1", 1)
		}), ""},
		{"its size has left, and a larger one is short", owed(func(w *world) {
			w.group.Row, w.offer("large", 8, "1", 2).Row.Room = nil, 0
			w.offer("small", 2, "1", 1)
		}), ""},
		{"its zone has left the pool", owed(func(w *world) {
			w.group.Row = nil
			w.offer("small", 2, "2", 0.5)
			w.offer("elsewhere", 4, "2", 1)
		}), fmt.Sprintf(refills, "elsewhere")},
		{"the limits leave room for it", owed(func(w *world) { limit(w, 40) }), fmt.Sprintf(refills, "g")},
		{"or for a smaller one", owed(func(w *world) { limit(w, 39); w.offer("small", 2, "1", 1) }), fmt.Sprintf(refills, "small")},
		{"or for none", owed(func(w *world) { limit(w, 39) }), "n0 forgotten cordon=false ReplacementAdding"},
		{"a failed VM takes the room for a while", owed(func(w *world) {
			limit(w, 42)
			w.offer("small", 2, "1", 1)
			w.group.Target++
		}), ""},
		{"an estimated price takes it", owed(func(w *world) {
			limit(w, 40)
			w.Allowance.Limit.Hourly, w.Allowance.PerVM["g"], w.group.Row.Priced = 9, offering.Spending{VMs: 1, Hourly: 1}, false
		}), ""},
	})
}
