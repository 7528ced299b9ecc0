//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/test/cluster"
)

func TestScaleUpFromZeroCountsOnlyAllocatable(t *testing.T) {
	w := newWorld(t, azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{{
		Name: "workers", Size: "Standard_D4s_v5", Tags: map[string]string{"aks-managed-poolName": "workers", "azscaler-max-pods": "30"},
		Node: azuresim.NodeSpec{Allocatable: map[string]string{"cpu": "3860m", "memory": "14Gi", "pods": "30"}},
	}}})
	w.submit(cluster.Workload{Name: "huge", Count: 1, Memory: "15.5Gi"})
	w.serve("--nodes=0:10:workers")
	w.autoscale()
	w.awaitReport("Insufficient memory")
	w.wantSet("workers", 0)

	// The autoscaler is restarted so that it sees the pods all at once, and not as they trickle in.
	w.autoscaler.Kill()
	w.autoscaler = nil
	w.submit(cluster.Workload{Name: "tiny", Count: 90, CPU: "1m"})
	w.eventually("the scheduler has tried every pod", func() bool {
		pods, err := w.Pods(t.Context(), "tiny")
		w.check(err)
		for _, pod := range pods {
			if len(pod.Status.Conditions) == 0 {
				return false
			}
		}
		return true
	})
	w.autoscale()
	w.awaitRunning("tiny", 90)
	w.wantSet("workers", 3)
	if writes := w.azure.Resizes("workers"); len(writes) != 1 {
		t.Errorf("want one step, got %v", writes)
	}
}

func TestPriceExpanderPicksTheCheapestGroup(t *testing.T) {
	const spotKey = "kubernetes.azure.com/scalesetpriority"
	aks := func(name, size string) azuresim.ScaleSet {
		return azuresim.ScaleSet{Name: name, Size: size, Tags: map[string]string{"aks-managed-poolName": name}}
	}
	spot := aks("spot", "Standard_D2s_v3")
	spot.Spot, spot.Node.Taints = true, []string{spotKey + "=spot:NoSchedule"}
	w := newWorld(t, azuresim.Scenario{
		Sizes:     []azuresim.Size{{Name: "Standard_D2as_v5", VCPUs: 2, MemoryGB: 8}},
		ScaleSets: []azuresim.ScaleSet{aks("dear", "Standard_D2s_v3"), aks("fair", "Standard_D2s_v5"), spot, aks("unpriced", "Standard_D2as_v5")},
		Prices:    []azuresim.Price{{Size: "Standard_D2s_v3", Linux: 0.20, Spot: 0.04}, {Size: "Standard_D2s_v5", Linux: 0.17}},
	})
	w.submit(cluster.Workload{Name: "anywhere", Count: 1, Tolerations: []corev1.Toleration{{Key: spotKey, Operator: corev1.TolerationOpExists}}})
	w.serve("--nodes=0:5:dear", "--nodes=0:5:fair", "--nodes=0:5:spot", "--nodes=0:5:unpriced")
	w.autoscale("--expander=price")
	w.awaitRunning("anywhere", 1)
	w.wantSet("spot", 1)

	w.submit(cluster.Workload{Name: "steady", Count: 1})
	w.awaitRunning("steady", 1)
	for set, want := range map[string]int{"spot": 1, "fair": 1, "dear": 0, "unpriced": 0} {
		w.wantSet(set, want)
	}
}

func TestPriceExpanderScalesThroughAPriceOutage(t *testing.T) {
	w := newWorld(t, azuresim.Scenario{
		ScaleSets: []azuresim.ScaleSet{{Name: "workers"}},
		Faults:    []azuresim.Fault{{Path: "/retail/prices", Status: 503}},
	})
	w.submit(cluster.Workload{Name: "waiting", Count: 1})
	w.serve("--nodes=0:5:workers")
	w.autoscale("--expander=price")
	w.awaitRunning("waiting", 1)
	for _, call := range w.azure.Calls() {
		if call.Status == 503 {
			return
		}
	}
	t.Error("the price service was never asked, so nothing was tested")
}
