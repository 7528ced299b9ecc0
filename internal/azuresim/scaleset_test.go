package azuresim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v7"

	"github.com/azscaler/azscaler/internal/azuresim"
)

type (
	switches = azuresim.Switches
	counts   = map[string]int
	reasons  = map[azuresim.Reason]int
)

func (w *world) resize(n int64, ifMatch *string) error {
	return finish(w.compute.NewVirtualMachineScaleSetsClient().BeginUpdate(w.t.Context(), rg, "a",
		armcompute.VirtualMachineScaleSetUpdate{SKU: &armcompute.SKU{Capacity: &n}},
		&armcompute.VirtualMachineScaleSetsClientBeginUpdateOptions{IfMatch: ifMatch}))
}

func TestGrowListAndDeleteThroughTheSDK(t *testing.T) {
	for _, flexible := range []bool{false, true} {
		t.Run(fmt.Sprint("flexible=", flexible), func(t *testing.T) {
			scenario := oneSet(azuresim.ScaleSet{Capacity: 2, Flexible: flexible, Zones: []string{"1", "2"}}, switches{EmptyPages: true, ShuffleCase: true})
			scenario.PageSize = 2
			simulate(t, scenario, func(w *world) {
				t, ctx, client, before := w.t, w.t.Context(), w.compute.NewVirtualMachineScaleSetsClient(), w.ResourceIDs()
				set, err := client.Get(ctx, rg, "a", nil)
				check(t, err)
				check(t, w.resize(5, set.Etag))
				equal(t, "a write with the old ETag", cause(w.resize(1, set.Etag)), "412 PreconditionFailed")
				equal(t, "states", w.states(), counts{"Succeeded running": 5})

				var ids []*string
				for pager := w.compute.NewVirtualMachineScaleSetVMsClient().NewListPager(rg, "a", nil); pager.More(); {
					page, err := pager.NextPage(ctx)
					check(t, err)
					for _, vm := range page.Value {
						ids = append(ids, vm.InstanceID)
					}
				}
				equal(t, "listed", len(ids), 5)
				check(t, finish(client.BeginDeleteInstances(ctx, rg, "a", armcompute.VirtualMachineScaleSetVMInstanceRequiredIDs{InstanceIDs: ids[2:]}, nil)))
				equal(t, "capacity", w.Capacity("a"), 2)
				equal(t, "resources", w.ResourceIDs(), before)
				equal(t, "destroyed", w.reasons(), reasons{azuresim.ReasonNamed: 3})
			})
		})
	}
}

func TestALowerCapacityTakesTheNewestUnprotectedVMs(t *testing.T) {
	simulate(t, oneSet(azuresim.ScaleSet{Capacity: 4}, switches{}), func(w *world) {
		check(w.t, w.Protect(sets+"a/virtualMachines/3", true))
		check(w.t, w.resize(2, nil))
		equal(w.t, "resources", w.ResourceIDs(), []string{sets + "a", sets + "a/virtualMachines/0", sets + "a/virtualMachines/3"})
		equal(w.t, "destroyed", w.reasons(), reasons{azuresim.ReasonScaleIn: 2})
	})
}

func TestActionsOnEveryInstance(t *testing.T) {
	simulate(t, oneSet(azuresim.ScaleSet{Capacity: 3}, switches{DeallocatedLeaveCapacity: true}), func(w *world) {
		t, client := w.t, w.compute.NewVirtualMachineScaleSetsClient()
		check(t, finish(client.BeginDeallocate(t.Context(), rg, "a", nil)))
		equal(t, "states", w.states(), counts{"Succeeded deallocated": 3})
		equal(t, "capacity", w.Capacity("a"), 0)

		w.SetStockOuts(azuresim.StockOut{Room: 2})
		equal(t, "start", cause(finish(client.BeginStart(t.Context(), rg, "a", nil))), "200 AllocationFailed")
		equal(t, "states", w.states(), counts{"Succeeded running": 2, "Failed deallocated": 1})

		w.expect("400 InvalidParameter", "POST", sets+"a/delete", instances())
		w.expect("400 InvalidParameter", "POST", sets+"a/delete", instances("a_0"))
		w.expect("202", "POST", sets+"a/delete", instances("*"))
		settle()
		equal(t, "states", w.states(), counts{})
	})
}

func TestStockOuts(t *testing.T) {
	for name, c := range map[string]struct {
		out      azuresim.StockOut
		switches switches
		cause    string
		capacity int
		states   counts
	}{
		"no VM":        {cause: "200 AllocationFailed", capacity: 3, states: counts{}},
		"reverts":      {out: azuresim.StockOut{Room: 1}, switches: switches{CapacityRevertsOnFailure: true}, cause: "200 AllocationFailed", capacity: 1, states: counts{"Succeeded running": 1}},
		"failed VMs":   {out: azuresim.StockOut{Zone: "2", LeaveVMs: true, Code: "ZonalAllocationFailed"}, cause: "200 ZonalAllocationFailed", capacity: 3, states: counts{"Succeeded running": 2, "Failed": 1}},
		"boot failure": {out: azuresim.StockOut{Code: "VMExtensionProvisioningError"}, cause: "200 VMExtensionProvisioningError", capacity: 3, states: counts{"Failed running": 3}},
		"refused":      {out: azuresim.StockOut{Code: "SkuNotAvailable"}, cause: "409 SkuNotAvailable", states: counts{}},
		"another set":  {out: azuresim.StockOut{ScaleSet: "b"}, cause: "<nil>", capacity: 3, states: counts{"Succeeded running": 3}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneSet(azuresim.ScaleSet{Zones: []string{"1", "2"}}, c.switches), func(w *world) {
				w.SetStockOuts(c.out)
				equal(w.t, "cause", cause(w.resize(3, nil)), c.cause)
				equal(w.t, "capacity", w.Capacity("a"), c.capacity)
				equal(w.t, "states", w.states(), c.states)
				w.SetStockOuts()
				check(w.t, w.resize(3, nil))
				equal(w.t, "VMs after a second write", len(w.Machines()), 3)
			})
		})
	}
}

func TestLimitsRefuseTheWholeWrite(t *testing.T) {
	const subnet = network + "virtualNetworks/v/subnets/s"
	scenario := oneSet(azuresim.ScaleSet{Capacity: 2, Size: "Standard_D8s_v5", Subnet: subnet, SinglePlacementGroup: true}, switches{})
	scenario.Quotas = map[string]int{"standardDSv5Family": 32}
	scenario.Resources = []azuresim.Resource{{ID: subnet, Properties: object{"addressPrefix": "10.0.0.0/28"}}}
	simulate(t, scenario, func(w *world) {
		refusal := w.expect("409 OperationNotAllowed", "PATCH", sets+"a", capacity(5))
		mentions(w.t, refusal.body, "standardDSv5Family Cores quota", "Current Limit: 32", "Current Usage: 16", "Additional Required: 24")
		w.SetQuota("standardDSv5Family", 10000)
		w.expect("400 InvalidParameter", "PATCH", sets+"a", capacity(101))
		w.expect("400 SubnetIsFull", "PATCH", sets+"a", capacity(12))
		equal(w.t, "capacity", w.Capacity("a"), 2)
		check(w.t, w.resize(11, nil))
		equal(w.t, "subnet members", w.get(subnet).count("properties.ipConfigurations"), 11)
		equal(w.t, "last address", at(w.get(sets+"a/networkInterfaces").body, "value.10.properties.ipConfigurations.0.properties.privateIPAddress"), any("10.0.0.14"))
		equal(w.t, "cores in use", at(w.get(subscription+"/providers/Microsoft.Compute/locations/eastus/usages").body, "value.0.currentValue"), any(88.0))
	})
}

// Two of five VMs are being deleted when a write adds two to the capacity that it has just read.
func TestGrowingDuringADelete(t *testing.T) {
	for name, c := range map[string]struct {
		switches  switches
		read, end int
		deletion  string
	}{
		"capacity drops at the end": {switches{}, 5, 5, "Succeeded"},
		"capacity drops at once":    {switches{CapacityDropsAtAccept: true}, 3, 5, "Succeeded"},
		"preempted, but finishes":   {switches{WritesPreempt: true, PreemptedWorkFinishes: true}, 5, 5, "Canceled OperationPreempted"},
		"preempted and undone":      {switches{WritesPreempt: true}, 5, 9, "Canceled OperationPreempted"},
		"dropped, then undone":      {switches{WritesPreempt: true, CapacityDropsAtAccept: true}, 3, 7, "Canceled OperationPreempted"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, oneSet(azuresim.ScaleSet{Capacity: 5}, c.switches), func(w *world) {
				deletion := w.expect("202", "POST", sets+"a/delete", instances("0", "1"))
				equal(w.t, "capacity read", w.Capacity("a"), c.read)
				check(w.t, w.resize(int64(c.read+2), nil))
				equal(w.t, "the delete", w.outcome(deletion), c.deletion)
				equal(w.t, "capacity", w.Capacity("a"), c.end)
				equal(w.t, "states", w.states(), counts{"Succeeded running": c.end})
			})
		})
	}
}

func TestDeleteSwitches(t *testing.T) {
	on := switches{StaleIDRejectsBatch: true, OverlappingDeletesConflict: true, RefuseForceDelete: true, DeleteRaisesETag: true}
	simulate(t, oneSet(azuresim.ScaleSet{Capacity: 3}, on), func(w *world) {
		w.expect("409 OperationNotAllowed", "POST", sets+"a/delete?forceDeletion=true", instances("0"))
		w.expect("202", "POST", sets+"a/delete", instances("0"))
		w.expect("409 Conflict", "POST", sets+"a/delete", instances("1"))
		settle()
		w.expect("400 InvalidParameter", "POST", sets+"a/delete", instances("0", "1"))
		equal(w.t, "ETag", w.get(sets+"a").header.Get("ETag"), `"2"`)
	})
}

func TestOverprovisioningLeavesGaps(t *testing.T) {
	simulate(t, oneSet(azuresim.ScaleSet{Overprovision: true}, switches{SlowListing: true}), func(w *world) {
		w.expect("200", "PATCH", sets+"a", capacity(2))
		equal(w.t, "listed at once", w.get(sets+"a/virtualMachines").count("value"), 0)
		time.Sleep(10 * time.Second)
		equal(w.t, "listed while creating", w.get(sets+"a/virtualMachines").count("value"), 3)
		settle()
		equal(w.t, "states", w.states(), counts{"Succeeded running": 2})
		equal(w.t, "capacity", w.Capacity("a"), 2)
	})
}

func TestEviction(t *testing.T) {
	for policy, want := range map[string]counts{"Delete": {"Succeeded running": 1}, "Deallocate": {"Succeeded running": 1, "Succeeded deallocated": 1}} {
		simulate(t, oneSet(azuresim.ScaleSet{Capacity: 2, Spot: true, EvictionPolicy: policy}, switches{}), func(w *world) {
			check(w.t, w.Evict(w.Machines()[0].VMID))
			equal(w.t, policy+" states", w.states(), want)
			equal(w.t, policy+" capacity", w.Capacity("a"), len(want))
		})
	}
}

func TestReadsThatMislead(t *testing.T) {
	simulate(t, oneSet(azuresim.ScaleSet{Capacity: 3}, switches{}), func(w *world) {
		check(w.t, w.Resize("a", 10))
		w.StaleReads(2)
		equal(w.t, "stale capacity", at(w.get(sets+"a").body, "sku.capacity"), any(3.0))
		equal(w.t, "stale list", w.get(sets+"a/virtualMachines").count("value"), 3)
		w.MisreportCapacity("a", nil, 1)
		equal(w.t, "omitted capacity", at(w.get(sets).body, "value.0.sku.capacity"), nil)
		equal(w.t, "true capacity", at(w.get(sets+"a").body, "sku.capacity"), any(10.0))
	})
}

func TestFlexibleVMsAreListedByFilter(t *testing.T) {
	scenario := oneSet(azuresim.ScaleSet{Capacity: 2, Sizes: []string{"Standard_D2s_v5", "Standard_D4s_v5"}, DetachOnDelete: true}, switches{})
	scenario.VMs = []azuresim.VM{{Name: "other"}}
	simulate(t, scenario, func(w *world) {
		w.expect("400 BadRequest", "GET", vms+"?$expand=instanceView", nil)
		page, err := w.compute.NewVirtualMachinesClient().NewListPager(rg, &armcompute.VirtualMachinesClientListOptions{
			Filter: new("'virtualMachineScaleSet/id' eq '" + sets + "a'"), Expand: new(armcompute.ExpandTypeForListVMsInstanceView),
		}).NextPage(w.t.Context())
		check(w.t, err)
		equal(w.t, "listed", len(page.Value), 2)
		vm := page.Value[1]
		equal(w.t, "size", *vm.Properties.HardwareProfile.VMSize, "Standard_D4s_v5")
		equal(w.t, "power", *vm.Properties.InstanceView.Statuses[1].Code, "PowerState/running")

		check(w.t, finish(w.compute.NewVirtualMachinesClient().BeginDelete(w.t.Context(), rg, *vm.Name, nil)))
		equal(w.t, "capacity", w.Capacity("a"), 1)
		w.expect("200", "GET", *vm.Properties.NetworkProfile.NetworkInterfaces[0].ID, nil)
		equal(w.t, "disk", at(w.get(*vm.Properties.StorageProfile.OSDisk.ManagedDisk.ID).body, "properties.diskState"), any("Unattached"))
	})
}

func TestSetsOfOneNameStayApart(t *testing.T) {
	simulate(t, azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{
		{Name: "a", Capacity: 1}, {Name: "a", Subscription: "other", ResourceGroup: "PROD-rg", Capacity: 13},
	}}, func(w *world) {
		check(w.t, w.resize(2, nil))
		equal(w.t, "by ID", w.Capacity(strings.ToUpper(sets+"a")), 2)
		equal(w.t, "by an ambiguous name", w.Capacity("a"), -1)
		m := w.Machines()[13]
		equal(w.t, "host", m.HostName, "a00000c")
		equal(w.t, "provider ID", m.ProviderID, "azure:///subscriptions/other/resourceGroups/prod-rg/providers/Microsoft.Compute/virtualMachineScaleSets/a/virtualMachines/12")
		w.expect("404 ResourceGroupNotFound", "GET", strings.Replace(sets, "/rg/", "/nope/", 1), nil)
		w.expect("404 ParentResourceNotFound", "GET", sets+"typo/virtualMachines", nil)
		w.expect("412 PreconditionFailed", "PUT", sets+"typo", capacity(1), "If-Match", `"1"`)
	})
}

func BenchmarkNewLargeFleet(b *testing.B) {
	var scenario azuresim.Scenario
	for i := range 1000 {
		scenario.ScaleSets = append(scenario.ScaleSets, azuresim.ScaleSet{Name: fmt.Sprint("set", i), Capacity: 50})
	}
	benchmarkNew(b, scenario)
}

func BenchmarkNewSmallFleet(b *testing.B) {
	benchmarkNew(b, oneSet(azuresim.ScaleSet{Capacity: 5}, switches{}))
}

func benchmarkNew(b *testing.B, scenario azuresim.Scenario) {
	for b.Loop() {
		if _, err := azuresim.New(scenario); err != nil {
			b.Fatal(err)
		}
	}
}
