package externalgrpc_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/test/cluster/inprocess"
)

const (
	optionTag = "k8s.io_cluster-autoscaler_node-template_autoscaling-options_"
	// The instance states and the class of a shortage, on the wire.
	running, creating, deleting, outOfResources = 1, 2, 3, 1
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// client calls the real provider as an autoscaler would.
type client struct {
	t    *testing.T
	conn *grpc.ClientConn
	sim  *azuresim.Sim
}

// serve runs a test in virtual time, before the first Refresh. Each scale set is a group of up to 1,000.
func serve(t *testing.T, scenario azuresim.Scenario, test func(*testing.T, *client)) {
	synctest.Test(t, func(t *testing.T) {
		var groups []string
		for _, set := range scenario.ScaleSets {
			groups = append(groups, "0:1000:"+set.Name)
		}
		provider, sim := inprocess.Provider(t, scenario, groups...)
		test(t, &client{t, inprocess.Serve(t, provider), sim})
	})
}

func sets(sets ...azuresim.ScaleSet) azuresim.Scenario { return azuresim.Scenario{ScaleSets: sets} }

func (c *client) try(method string, request message) (message, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
	defer cancel()
	return inprocess.Call(ctx, c.conn, method, request)
}

func (c *client) call(method string, request message) message {
	c.t.Helper()
	reply, err := c.try(method, request)
	if err != nil {
		c.t.Fatalf("%s: %v", method, err)
	}
	return reply
}

func (c *client) wantCode(want codes.Code, method string, request message) {
	c.t.Helper()
	if _, err := c.try(method, request); status.Code(err) != want {
		c.t.Errorf("%s: got %v, want %s", method, err, want)
	}
}

// loops starts that many of the autoscaler's loops, ten seconds apart.
func (c *client) loops(count int) {
	c.t.Helper()
	for range count {
		time.Sleep(10 * time.Second)
		c.call("Refresh", nil)
	}
}

func (c *client) wantTarget(id string, want int) {
	c.t.Helper()
	if got := c.call("NodeGroupTargetSize", group(id)).at(1).asInt(); got != want {
		c.t.Errorf("the target of %s is %d, want %d", id, got, want)
	}
}

func group(id string) message             { return message{}.text(1, id) }
func resize(id string, delta int) message { return message{}.number(1, int64(delta)).text(2, id) }
func pair(key, value string) message      { return message{}.text(1, key).text(2, value) }

func node(m azuresim.Machine) message {
	return message{}.text(1, m.ProviderID).text(2, m.HostName).nested(3, pair(corev1.LabelInstanceTypeStable, m.Size))
}

func TestGrowsAndShrinks(t *testing.T) {
	serve(t, sets(azuresim.ScaleSet{Name: "workers", Capacity: 1}), func(t *testing.T, c *client) {
		wantStates := func(want ...int) {
			t.Helper()
			var got []int
			for i, instance := range c.call("NodeGroupNodes", group("workers")).all(1) {
				if id := string(instance.at(1)); id != c.sim.Machines()[i].ProviderID {
					t.Errorf("instance %d has the ID %s", i, id)
				}
				got = append(got, instance.at(2, 1).asInt())
			}
			if !slices.Equal(got, want) {
				t.Errorf("the states are %v, want %v", got, want)
			}
		}
		c.loops(1)
		first := c.sim.Machines()[0]
		listed := c.call("NodeGroups", nil).at(1)
		wantBytes(t, listed, group("workers").number(3, 1000).nested(4, listed.at(4)))
		wantBytes(t, c.call("NodeGroupForNode", message{}.nested(1, node(first))).at(1), listed)

		c.call("NodeGroupIncreaseSize", resize("workers", 2))
		c.wantTarget("workers", 3)
		c.loops(2)
		wantStates(running, creating, creating)
		c.loops(4)

		c.call("NodeGroupDeleteNodes", message{}.nested(1, node(first)).text(2, "workers"))
		c.wantTarget("workers", 2)
		wantStates(deleting, running, running)
		c.call("Cleanup", nil)
		c.loops(6)
		wantStates(running, running)
		if destroyed := c.sim.Destroyed(); len(destroyed) != 1 || destroyed[0].VMID != first.VMID {
			t.Errorf("destroyed %v, want only %s", destroyed, first.ID)
		}
	})
}

func TestDecreaseWithdrawsOnlyWhatHasNotArrived(t *testing.T) {
	scenario := sets(azuresim.ScaleSet{Name: "workers", Capacity: 2})
	scenario.Faults = []azuresim.Fault{{Method: "PATCH", Status: 429, RetryAfter: azuresim.Duration(time.Minute)}}
	serve(t, scenario, func(_ *testing.T, c *client) {
		c.loops(1)
		c.call("NodeGroupIncreaseSize", resize("workers", 3))
		c.wantTarget("workers", 5)
		c.call("NodeGroupDecreaseTargetSize", resize("workers", -4))
		c.wantTarget("workers", 2)
	})
}

func TestErrorCodes(t *testing.T) {
	serve(t, sets(azuresim.ScaleSet{Name: "workers"}, azuresim.ScaleSet{Name: "odd", Size: "Standard_Unlisted"}), func(t *testing.T, c *client) {
		c.loops(1)
		c.wantCode(codes.NotFound, "NodeGroupTargetSize", group("absent"))
		c.wantCode(codes.NotFound, "NodeGroupNodes", group("absent"))
		c.wantCode(codes.NotFound, "NodeGroupIncreaseSize", resize("absent", 1))
		c.wantCode(codes.FailedPrecondition, "NodeGroupIncreaseSize", resize("workers", 1001))
		c.wantCode(codes.InvalidArgument, "PricingPodPrice", message{}.text(4, "\xff"))
		// Any other code would make several releases give up the loop.
		c.wantCode(codes.Unimplemented, "NodeGroupTemplateNodeInfo", group("odd"))
		c.wantCode(codes.OK, "NodeGroupGetOptions", group("absent"))
		for _, stranger := range []message{nil, message{}.text(1, "aws:///i-1").text(2, "other"), message{}.text(1, "azure://nonsense")} {
			if id := c.call("NodeGroupForNode", message{}.nested(1, stranger)).at(1, 1); id != nil {
				t.Errorf("%q was placed in %s", stranger, id)
			}
		}
	})
}

func TestAnswersInTimeBeforeAzureIsRead(t *testing.T) {
	scenario := sets(azuresim.ScaleSet{Name: "workers", Capacity: 1})
	scenario.Latency = azuresim.Duration(20 * time.Second)
	serve(t, scenario, func(t *testing.T, c *client) {
		wantBytes(t, c.call("NodeGroups", nil), nil)
		c.wantCode(codes.OK, "NodeGroupForNode", message{}.nested(1, node(c.sim.Machines()[0])))
		c.wantCode(codes.Unavailable, "Refresh", nil)
		// The autoscaler keeps the first answer to these for good.
		if label := string(c.call("GPULabel", nil).at(1)); label != "kubernetes.azure.com/accelerator" {
			t.Errorf("the GPU label is %q", label)
		}
		if c.call("GetAvailableGPUTypes", nil).at(1, 1) == nil {
			t.Error("there is no GPU type")
		}
	})
}

func TestTemplateIsInBothFields(t *testing.T) {
	serve(t, sets(azuresim.ScaleSet{Name: "workers", Size: "Standard_D4s_v5"}), func(t *testing.T, c *client) {
		c.loops(2)
		reply := c.call("NodeGroupTemplateNodeInfo", group("workers"))
		for releases, data := range map[string]message{"1.30 to 1.34": reply.at(1), "from 1.35": reply.at(2)} {
			var template corev1.Node
			check(t, template.Unmarshal(data))
			if cpu := template.Status.Capacity.Cpu().Value(); cpu != 4 {
				t.Errorf("releases %s read a template with %d CPUs", releases, cpu)
			}
		}
	})
}

func TestOptionsInEveryForm(t *testing.T) {
	nanoseconds := func(d time.Duration) message { return message{}.number(1, int64(d)) }
	seconds := func(d time.Duration) message { return message{}.number(1, int64(d.Seconds())) }
	thresholds := message{}.double(1, 0.4).double(2, 0.6)
	switches := message{}.number(6, 1).number(7, 1)
	oldForm := func(unneeded, unready message) message {
		return message{}.nested(3, unneeded).nested(4, unready).nested(5, nanoseconds(15*time.Minute))
	}
	newForm := func(unneeded, unready message) message {
		return message{}.nested(8, unneeded).nested(9, unready).nested(10, seconds(15*time.Minute))
	}
	oldFlags, newFlags := oldForm(nanoseconds(10*time.Minute), nanoseconds(20*time.Minute)), newForm(seconds(10*time.Minute), seconds(20*time.Minute))
	// A zero is an empty message. Were it left out, an old autoscaler would panic.
	overridden := slices.Concat(thresholds, oldForm(nil, nanoseconds(20*time.Minute)), newForm(nil, seconds(20*time.Minute)))
	for releases, form := range map[string]struct{ durations, switches message }{
		"1.30 to 1.32":      {oldFlags, nil},
		"1.33 to 1.34.1":    {oldFlags, switches},
		"1.34.2 to 1.34.5":  {slices.Concat(oldFlags, newFlags), switches},
		"from 1.35":         {newFlags, switches},
		"the new form wins": {slices.Concat(oldForm(nanoseconds(1), nanoseconds(1)), newFlags), nil},
	} {
		t.Run(releases, func(t *testing.T) {
			eager := azuresim.ScaleSet{Name: "eager", Tags: map[string]string{optionTag + "scaledownunneededtime": "0s"}}
			mistagged := azuresim.ScaleSet{Name: "mistagged", Tags: map[string]string{optionTag + "scaledownunneededtime": "soon"}}
			serve(t, sets(eager, mistagged, azuresim.ScaleSet{Name: "plain"}), func(t *testing.T, c *client) {
				c.loops(1)
				options := func(id string) message {
					return c.call("NodeGroupGetOptions", group(id).nested(2, slices.Concat(thresholds, form.durations, form.switches)))
				}
				wantBytes(t, options("eager").at(1), slices.Concat(overridden, form.switches))
				// From 1.35, any options at all make the autoscaler count the group's booting nodes as unready.
				wantBytes(t, options("plain"), nil)
				wantBytes(t, options("mistagged"), nil)
			})
		})
	}
}

func TestPricesInEveryForm(t *testing.T) {
	scenario := sets(azuresim.ScaleSet{Name: "workers", Capacity: 1})
	scenario.Prices = []azuresim.Price{{Size: "Standard_D2s_v3", Linux: 0.25}}
	serve(t, scenario, func(t *testing.T, c *client) {
		c.loops(1)
		pod, err := (&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")},
		}}}}}).Marshal()
		check(t, err)
		at := func(hour int64) message { return message{}.number(1, 1_700_000_000+3600*hour).number(2, 0) }
		price := func(method string, request message) float64 { return c.call(method, request).at(1).asDouble() }
		vm := message{}.nested(1, node(c.sim.Machines()[0]))
		oldNode, newNode := vm.nested(2, at(0)).nested(3, at(2)), vm.nested(4, at(0)).nested(5, at(4))
		oldPod, newPod := message{}.nested(1, pod).nested(2, at(0)).nested(3, at(2)), message{}.nested(4, pod).nested(5, at(0)).nested(6, at(4))
		price("PricingNodePrice", newNode) // prices are fetched once something asks
		c.loops(1)
		podHour := price("PricingPodPrice", message{}.nested(4, pod).nested(5, at(0)).nested(6, at(1)))
		if emptyPod := price("PricingPodPrice", message{}.nested(5, at(0)).nested(6, at(1))); podHour <= emptyPod {
			t.Errorf("two CPUs cost %v, and none %v", podHour, emptyPod)
		}
		for _, want := range []struct {
			form, method string
			request      message
			price        float64
		}{
			{"old", "PricingNodePrice", oldNode, 0.5},
			{"new", "PricingNodePrice", newNode, 1},
			{"both", "PricingNodePrice", oldNode.nested(4, at(0)).nested(5, at(4)), 1},
			{"old", "PricingPodPrice", oldPod, 2 * podHour},
			{"new", "PricingPodPrice", newPod, 4 * podHour},
			{"both", "PricingPodPrice", slices.Concat(oldPod, newPod), 4 * podHour},
		} {
			if got := price(want.method, want.request); math.Abs(got-want.price) > 1e-9 {
				t.Errorf("%s, %s: got %v, want %v", want.method, want.form, got, want.price)
			}
		}
	})
}

// The client has gRPC's default limit of 4 MiB on a reply, as the autoscaler does.
func TestLargestMessagesFit(t *testing.T) {
	longName := func(i int) string { return fmt.Sprintf("%04d%s", i, strings.Repeat("n", 60)) }
	t.Run("a thousand groups", func(t *testing.T) {
		var scenario azuresim.Scenario
		for i := range 1000 {
			scenario.ScaleSets = append(scenario.ScaleSets, azuresim.ScaleSet{Name: longName(i)})
		}
		serve(t, scenario, func(t *testing.T, c *client) {
			time.Sleep(time.Minute)
			c.loops(1)
			if groups := len(c.call("NodeGroups", nil).all(1)); groups != 1000 {
				t.Errorf("%d groups are listed", groups)
			}
		})
	})
	t.Run("a thousand failures with long messages", func(t *testing.T) {
		id := longName(0)
		scenario := sets(azuresim.ScaleSet{Name: id})
		scenario.Faults = []azuresim.Fault{{Method: "PATCH", Status: 409, Code: "SkuNotAvailable", Message: strings.Repeat("é", 8<<10)}}
		serve(t, scenario, func(t *testing.T, c *client) {
			c.loops(1)
			c.call("NodeGroupIncreaseSize", resize(id, 1000))
			c.loops(1)
			instances, batch := c.call("NodeGroupNodes", group(id)).all(1), message{}.text(2, id)
			if len(instances) != 1000 || !strings.Contains(string(instances[0].at(2, 2, 2)), "éé") {
				t.Fatalf("got %d instances, want 1000 of which the first has Azure's message", len(instances))
			}
			for _, in := range instances {
				if in.at(2, 1).asInt() != creating || string(in.at(2, 2, 1)) != "SkuNotAvailable" || in.at(2, 2, 3).asInt() != outOfResources {
					t.Fatalf("an instance is %.300q", in)
				}
				failed := message{}.nested(1, in.at(1)).nested(2, in.at(1)).
					nested(4, pair("k8s.io/cluster-autoscaler/fake-node-reason", "create-error")).nested(4, pair("bulk", strings.Repeat("x", 8<<10)))
				batch = append(batch, message{}.nested(1, failed)...)
			}
			c.call("NodeGroupDeleteNodes", batch)
			c.wantTarget(id, 0)
		})
	})
}
