package kubelet

import (
	"fmt"
	"strings"
	"testing"

	"github.com/azscaler/azscaler/internal/azuresim"
)

func TestNewNode(t *testing.T) {
	for name, c := range map[string]struct {
		set   azuresim.ScaleSet
		wants []string
	}{
		"size and zone": {
			azuresim.ScaleSet{Size: "Standard_D4ps_v5", Zones: []string{"3"}},
			[]string{"kubernetes.io/arch:arm64", "topology.kubernetes.io/zone:eastus-3", "cpu=4 memory=16Gi pods=110 gpu=0", "/resourceGroups/rg/"},
		},
		"tags": {
			azuresim.ScaleSet{Size: "Standard_NC4as_T4_v3", Tags: map[string]string{
				templateTagPrefix + "label_example.com_cost~2centre": "a_b", templateTagPrefix + "taint_gpu": "yes:NoSchedule",
			}},
			[]string{"example.com/cost_centre:a_b", "gpu=yes:NoSchedule", "gpu=1"},
		},
		"node spec": {
			azuresim.ScaleSet{Windows: true, Node: azuresim.NodeSpec{
				Allocatable: map[string]string{"cpu": "1900m", "pods": "30"}, ProviderID: azuresim.ProviderIDOtherCase,
			}},
			[]string{"kubernetes.io/os:windows", "cpu=1900m memory=8Gi pods=30", "/resourceGroups/RG/"},
		},
	} {
		c.set.Name, c.set.Capacity = "a", 1
		sim, err := azuresim.New(azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{c.set}})
		if err != nil {
			t.Fatal(err)
		}
		m := sim.Machines()[0]
		size, _ := sim.Size(m.Size)
		node, err := newNode(m, size)
		if err != nil {
			t.Fatal(err)
		}
		a := node.Status.Allocatable
		got := fmt.Sprintf("%v %s cpu=%s memory=%s pods=%s gpu=%s", node.Labels, node.Spec.ProviderID, a.Cpu(), a.Memory(), a.Pods(), a.Name("nvidia.com/gpu", "DecimalSI"))
		for _, taint := range node.Spec.Taints {
			got += " " + taint.ToString()
		}
		for _, want := range c.wants {
			if !strings.Contains(got, want) {
				t.Errorf("%s: %q is missing from %s", name, want, got)
			}
		}
	}
}
