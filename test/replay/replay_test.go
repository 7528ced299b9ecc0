// Package replay plays a recording of the stock cluster-autoscaler's requests to the real server and the simulator.
//
// It gives the tests a real client's bytes where there is no autoscaler binary. To record again, with etcd,
// kube-apiserver and kube-scheduler on PATH and the variables AZSCALER and CLUSTER_AUTOSCALER set as for `make e2e`:
//
//	go test -tags e2e ./test/replay -run TestRecord -record
package replay

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/internal/externalgrpc/protos"
	"github.com/azscaler/azscaler/test/cluster/inprocess"
)

// recording has a line for each request: milliseconds since the first, the method, and the message in base64.
const recording = "testdata/requests.txt"

// In the recording, the price expander grows the cheaper of two groups for two pods, and then removes both nodes.
var (
	groups   = []string{"0:5:cheap", "0:5:dear"}
	scenario = azuresim.Scenario{
		Timing: azuresim.Timing{Create: azuresim.Duration(time.Second), Delete: azuresim.Duration(time.Second)},
		VMs:    []azuresim.VM{{Name: "control-plane", Node: azuresim.NodeSpec{Taints: []string{"control-plane:NoSchedule"}}}},
		Prices: []azuresim.Price{{Size: "Standard_D2s_v5", Linux: 0.1}, {Size: "Standard_D2s_v3", Linux: 0.2}},
		ScaleSets: []azuresim.ScaleSet{
			{Name: "cheap", Size: "Standard_D2s_v5", Tags: map[string]string{"k8s.io_cluster-autoscaler_node-template_autoscaling-options_scaledownunneededtime": "3s"}},
			{Name: "dear", Size: "Standard_D2s_v3"},
		},
	}
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// decode also fails on a field that the project's .proto does not know.
func decode[M proto.Message](t *testing.T, data []byte, message M) M {
	t.Helper()
	check(t, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message))
	if proto.Size(message) != len(data) {
		t.Errorf("%T lost some of %x", message, data)
	}
	return message
}

func TestReplay(t *testing.T) {
	text, err := os.ReadFile(recording)
	check(t, err)
	synctest.Test(t, func(t *testing.T) {
		provider, sim := inprocess.Provider(t, scenario, groups...)
		check(t, provider.Load(t.Context())) // as `azscaler serve` does before it is ready
		conn, started := inprocess.Serve(t, provider), time.Now()
		a := &account{targets: map[string]int32{}, owners: map[string]string{}, prices: map[string]float64{}, methods: map[string]bool{}}
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(line, "#") {
				continue
			}
			var at int64
			var method, encoded string
			_, err := fmt.Sscanf(line, "%d %s %q", &at, &method, &encoded)
			check(t, err)
			request, err := base64.StdEncoding.DecodeString(encoded)
			check(t, err)
			time.Sleep(time.Until(started.Add(time.Duration(at) * time.Millisecond)))
			synctest.Wait()
			reply, err := inprocess.Call(t.Context(), conn, method, request)
			if err != nil {
				t.Fatalf("%s at %d ms: %v", method, at, err)
			}
			a.review(t, method, request, reply)
		}
		time.Sleep(time.Minute)

		for _, method := range protos.CloudProvider_ServiceDesc.Methods {
			// The autoscaler decreases a target only after a scale-up has timed out.
			if name := method.MethodName; !a.methods[name] && name != "NodeGroupDecreaseTargetSize" {
				t.Errorf("the recording never calls %s", name)
			}
		}
		if want := map[string]string{"control-plane": "", "cheap000000": "cheap", "cheap000001": "cheap"}; !maps.Equal(a.owners, want) {
			t.Errorf("the nodes' groups are %q, want %q", a.owners, want)
		}
		if cheap, dear := a.prices["Standard_D2s_v5"], a.prices["Standard_D2s_v3"]; cheap <= 0 || cheap >= dear {
			t.Errorf("the nodes' prices are %v", a.prices)
		}
		var destroyed []string
		for _, d := range sim.Destroyed() {
			destroyed = append(destroyed, "azure://"+d.ID)
		}
		slices.Sort(destroyed)
		slices.Sort(a.named)
		if len(destroyed) != 2 || !slices.Equal(destroyed, a.named) || len(sim.Machines()) != 1 {
			t.Errorf("the autoscaler named %q, %q were destroyed, and %d VMs are left", a.named, destroyed, len(sim.Machines()))
		}
	})
}

// account is what the autoscaler has asked for and been told.
type account struct {
	targets map[string]int32
	owners  map[string]string  // by Node name
	prices  map[string]float64 // by size
	named   []string
	methods map[string]bool
}

func (a *account) review(t *testing.T, method string, request, reply []byte) {
	a.methods[method] = true
	switch method {
	case "NodeGroupIncreaseSize":
		resize := decode(t, request, &protos.Resize{})
		a.targets[resize.GetId()] += resize.GetDelta()
	case "NodeGroupDeleteNodes":
		deletion := decode(t, request, &protos.Deletion{})
		for _, node := range deletion.GetNodes() {
			a.named = append(a.named, node.GetProviderId())
			a.targets[deletion.GetId()]--
		}
	case "NodeGroupTargetSize":
		id := decode(t, request, &protos.GroupQuery{}).GetId()
		if size := decode(t, reply, &protos.TargetSize{}).GetSize(); size != a.targets[id] {
			t.Errorf("the target of %s is %d, want %d", id, size, a.targets[id])
		}
	case "NodeGroupForNode":
		name := decode(t, request, &protos.NodeQuery{}).GetNode().GetName()
		if a.owners[name] == "" && !strings.HasPrefix(name, "template-node-for-") && !strings.HasPrefix(name, "azure://") {
			a.owners[name] = decode(t, reply, &protos.NodeOwner{}).GetGroup().GetId()
		}
	case "NodeGroupTemplateNodeInfo":
		var node corev1.Node
		check(t, node.Unmarshal(decode(t, reply, &protos.Template{}).GetNode()))
		if node.Status.Capacity.Cpu().Value() != 2 {
			t.Errorf("a template has the capacity %v", node.Status.Capacity)
		}
	case "NodeGroupGetOptions":
		query, options := decode(t, request, &protos.OptionsQuery{}), decode(t, reply, &protos.OptionsReply{}).GetOptions()
		overridden := options.GetScaleDownUnneeded().AsDuration() == 3*time.Second && options.GetMaxNodeProvision().AsDuration() == 15*time.Minute
		if (query.GetId() == "cheap" && !overridden) || (query.GetId() == "dear" && options != nil) {
			t.Errorf("the options for %v are %v", query, options)
		}
	case "PricingNodePrice":
		size := decode(t, request, &protos.NodePriceQuery{}).GetNode().GetLabels()[corev1.LabelInstanceTypeStable]
		a.prices[size] = decode(t, reply, &protos.Price{}).GetPrice()
	case "PricingPodPrice":
		decode(t, request, &protos.PodPriceQuery{})
		if price := decode(t, reply, &protos.Price{}).GetPrice(); price <= 0 {
			t.Errorf("a pod costs %v", price)
		}
	}
}
