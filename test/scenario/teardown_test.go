package scenario

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/azscaler/azscaler/cloudprovider"
	"github.com/azscaler/azscaler/cloudprovider/azure"
	"github.com/azscaler/azscaler/internal/azuresim"
)

func standardPool(pool azuresim.Pool) setup { return poolKind(pool).setup(0, 200) }

// removedVM is a member of the pool "workers". Whatever has "removed" in its ID goes
// with it, unless the case keeps it.
func removedVM(vm azuresim.VM) setup {
	s := standardPool(azuresim.Pool{})
	vm.Name, vm.Tags = "removed", map[string]string{"poolName": "workers"}
	s.VMs = []azuresim.VM{vm, {Name: "bystander", OSDisk: vm.OSDisk, PartsResourceGroup: vm.PartsResourceGroup, StorageSuffix: vm.StorageSuffix, PublicIP: true}}
	return s
}

var volume = azuresim.DataDisk{Name: "pvc-1234", Tags: map[string]string{"kubernetes.io-created-for-pv-name": "pvc-1234"}, Delete: true}

var teardowns = map[string]struct {
	vm   azuresim.VM
	kept string
}{
	"managed":       {vm: azuresim.VM{NICs: 2, DeletePublicIP: true, Identity: true, DataDisks: []azuresim.DataDisk{{Name: "removed-scratch", Delete: true}, volume}}},
	"other group":   {vm: azuresim.VM{PartsResourceGroup: "parts", PublicIP: true}, kept: "removed-pip"},
	"cascading":     {vm: azuresim.VM{DeleteOptions: true, Identity: true, DataDisks: []azuresim.DataDisk{{Name: "removed-data"}}}, kept: "removed-data"},
	"ephemeral":     {vm: azuresim.VM{OSDisk: "ephemeral"}},
	"attached":      {vm: azuresim.VM{OSDisk: "attached"}, kept: "removed-osdisk"},
	"VHD":           {vm: azuresim.VM{OSDisk: "vhd", Snapshots: true, LingeringLease: true}},
	"sovereign VHD": {vm: azuresim.VM{OSDisk: "vhd", StorageSuffix: "core.chinacloudapi.cn", PartsResourceGroup: "parts"}},
}

func (w *world) survivors(kept string) []string {
	return slices.DeleteFunc(w.sim.ResourceIDs(), func(id string) bool {
		return (strings.Contains(id, "removed") && (kept == "" || !strings.Contains(id, kept))) || strings.Contains(id, "/roleAssignments/")
	})
}

func TestTeardownSurvivesAnInterruptionAtEveryCall(t *testing.T) {
	for name, c := range teardowns {
		for _, interruption := range []string{"error", "lost answer", "restart"} {
			t.Run(name+"/"+interruption, func(t *testing.T) {
				t.Parallel()
				for call, reached := 1, true; reached && !t.Failed(); call++ {
					s := removedVM(c.vm)
					s.Switches = switchesFrom(func() bool { return call%2 == 0 })
					s.Switches.EmptyPages = false
					simulate(t, s, func(w *world) {
						reached = w.interruptTeardown(c.kept, interruption, call)
						if !reached && call < 8 {
							w.t.Errorf("the teardown made only %d calls", call-1)
						}
					})
				}
			})
		}
	}
}

// interruptTeardown reports whether the teardown got as far as that call.
func (w *world) interruptTeardown(kept, interruption string, call int) bool {
	want, vm, wire := w.survivors(kept), w.machines("workers")[0], w.wire
	w.group("workers")
	synctest.Wait()
	var calls atomic.Int32
	wire.before.Store(new(func(r *http.Request) error {
		listing := r.Method == http.MethodGet && (strings.HasSuffix(r.URL.Path, "/virtualMachines") || strings.HasSuffix(r.URL.Path, "/deployments/"))
		if listing || int(calls.Add(1)) != call {
			return nil
		}
		if interruption == "restart" {
			wire.cut.Store(true)
			return nil
		}
		// More often than the pipeline retries by itself.
		return w.sim.AddFault(azuresim.Fault{Method: r.Method, Path: "^" + r.URL.Path + "$", Times: 5, Status: 500, Applied: interruption == "lost answer" && r.Method != http.MethodGet})
	}))
	for end := time.Now().Add(30 * time.Minute); time.Now().Before(end) && !slices.Equal(w.sim.ResourceIDs(), want); w.run(2 * scanInterval) {
		if w.wire.cut.Load() {
			w.restart()
		}
		// Work that was not sent may be forgotten, and the autoscaler then asks again.
		if g := w.group("workers"); w.HasInstance(nodeOf(vm)) && len(w.running("workers")) > 0 {
			_ = w.tryRemove(g, vm)
		}
	}
	if !slices.Equal(w.sim.ResourceIDs(), want) {
		w.t.Logf("interrupted at call %d", call)
	}
	w.holds(want)
	return int(calls.Load()) >= call
}

func TestDeleteVMKeepsWhatIsNotTheVMs(t *testing.T) {
	for name, c := range teardowns {
		t.Run(name, func(t *testing.T) {
			s := removedVM(c.vm)
			s.Nodes = nil
			bothWays(t, s, func(w *world) {
				want := w.survivors(c.kept)
				plan, err := w.PlanVMDeletion(w.t.Context(), "removed")
				w.check(err)
				equal(w, "writes while planning", len(w.writes()), 0)
				w.named[w.machines("workers")[0].VMID] = true
				reported := c.kept == ""
				w.check(plan.Run(w.t.Context(), func(o azure.Outcome) { reported = reported || (o.Result == "kept" && strings.HasSuffix(o.ID, c.kept)) }))
				w.holds(want)
				equal(w, "what stays is reported", reported, true)
				_, err = w.PlanVMDeletion(w.t.Context(), "removed")
				w.wantError(err, cloudprovider.ErrNotFound)
			})
		})
	}
}

func TestOnlyNotFoundMeansGone(t *testing.T) {
	for _, status := range []int{403, 429, 500} {
		simulate(t, removedVM(azuresim.VM{}), func(w *world) {
			before := w.sim.ResourceIDs()
			plan, err := w.PlanVMDeletion(w.t.Context(), "removed")
			w.check(err)
			w.fault(azuresim.Fault{Method: "GET", Path: "/removed$", Status: status})
			_, err = w.PlanVMDeletion(w.t.Context(), "removed")
			for _, err := range []error{err, plan.Run(w.t.Context(), nil)} {
				if err == nil || errors.Is(err, cloudprovider.ErrNotFound) {
					w.t.Errorf("a %d gives %v", status, err)
				}
			}
			w.holds(before)
		})
	}
}

func TestAnApprovedPlanDoesNotCoverAnotherVM(t *testing.T) {
	simulate(t, removedVM(azuresim.VM{OSDisk: "ephemeral"}), func(w *world) {
		plan, err := w.PlanVMDeletion(w.t.Context(), "removed")
		w.check(err)
		w.check(w.sim.DeleteResource(w.machines("workers")[0].ID))
		w.check(w.sim.AddVM(azuresim.VM{Name: "removed", PartsResourceGroup: "parts"}))
		equal(w, "it is refused", plan.Run(w.t.Context(), nil) != nil, true)
		equal(w, "writes", len(w.writes()), 0)
	})
}

func TestAForbiddenRoleAssignmentIsOnlyAWarning(t *testing.T) {
	simulate(t, standardPool(azuresim.Pool{Count: 1, Identity: true}), func(w *world) {
		w.fault(azuresim.Fault{Method: "DELETE", Path: "/roleAssignments/", Status: 403})
		want := slices.DeleteFunc(w.sim.ResourceIDs(), func(id string) bool { return strings.Contains(id, "k8s-workers-") })
		w.remove("workers", w.machines("workers")...)
		w.holdsAgain(want)
		equal(w, "messages", w.logged("Kept", "role-assignment"), 1)
	})
}

func TestTheMarksComeOffAVMThatStays(t *testing.T) {
	simulate(t, removedVM(azuresim.VM{}), func(w *world) {
		marked := func() bool {
			nic, _ := w.sim.Resource(home + "/providers/Microsoft.Network/networkInterfaces/removed-nic-0")
			return strings.Contains(fmt.Sprint(nic), "azscaler-teardown")
		}
		w.fault(azuresim.Fault{Method: "DELETE", Status: 403})
		w.remove("workers", w.machines("workers")...)
		w.within(time.Minute, "the intent is recorded", marked)
		w.sim.ClearFaults()
		w.restart()
		w.within(20*time.Minute, "it is withdrawn", func() bool { return !marked() })
		equal(w, "VMs destroyed", len(w.sim.Destroyed()), 0)
	})
}

// The tags are spelt out, because later releases must go on reading them.
func TestAFirstFormatIntentIsFinished(t *testing.T) {
	s := standardPool(azuresim.Pool{})
	simulate(t, s, func(w *world) {
		before := w.sim.ResourceIDs()
		disk := func(name, intent string) string {
			id := home + "/providers/Microsoft.Compute/disks/" + name
			w.check(w.sim.AddResource(azuresim.Resource{ID: id, Tags: map[string]string{"azscaler-teardown": intent, "azscaler-teardown-vm": "rg/gone"},
				Properties: map[string]any{"timeCreated": "1999-12-01T00:00:00Z"}}))
			return id
		}
		disk("ours", "v1 946684000 6f1c0d52-0000-4000-8000-000000000001 azuredeploy")
		before = append(before, disk("theirs", "v1 946684000 6f1c0d52-0000-4000-8000-000000000002 another"), disk("newer", "v2 anything"))
		slices.Sort(before)
		w.run(5 * time.Minute)
		w.holds(before)
	})
}

func TestFiftyVMsGoAboutAsFastAsOne(t *testing.T) {
	took := map[int]time.Duration{}
	for _, n := range []int{1, 50} {
		s := standardPool(azuresim.Pool{Count: n})
		s.Latency = azuresim.Duration(200 * time.Millisecond)
		simulate(t, s, func(w *world) {
			want := slices.DeleteFunc(w.sim.ResourceIDs(), func(id string) bool { return strings.Contains(id, "k8s-workers-") })
			w.group("workers")
			w.run(time.Minute)
			w.remove("workers", w.machines("workers")...)
			for start := time.Now(); !slices.Equal(w.sim.ResourceIDs(), want) && time.Since(start) < 10*time.Minute; took[n] = time.Since(start) {
				time.Sleep(time.Second)
			}
			w.holds(want)
		})
	}
	if t.Logf("in simulated time: %v", took); took[50] > 2*took[1] {
		t.Error("fifty take more than twice as long as one")
	}
}

func TestFailedCreationsLeaveNothing(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"AvailabilitySet", "Declared"} {
		for _, code := range []string{"AllocationFailed", "SkuNotAvailable"} {
			t.Run(name+"/"+code, func(t *testing.T) {
				s := kinds[name].setup(0, 50)
				s.StockOuts = []azuresim.StockOut{{Code: code}}
				s.Resources = []azuresim.Resource{strayNIC("k8s-workers-12345678-nic-900", nil)}
				bothWays(t, s, func(w *world) {
					before := w.sim.ResourceIDs()
					w.grow("workers", 20)
					w.run(scanInterval)
					w.restart()
					for range 90 {
						g := w.group("workers")
						w.check(w.removeInstances(g, failures(g)))
						w.run(scanInterval)
					}
					equal(w, "a creation was tried", len(w.calls("PutVM", "PutDeployment")) > 0, true)
					w.holds(before)
				})
			})
		}
	}
}

func strayNIC(name string, tags map[string]string) azuresim.Resource {
	return azuresim.Resource{ID: home + "/providers/Microsoft.Network/networkInterfaces/" + name, Tags: tags, Properties: map[string]any{
		"ipConfigurations": []any{map[string]any{"name": "ipconfig1", "properties": map[string]any{
			"subnet": map[string]any{"id": home + "/providers/Microsoft.Network/virtualNetworks/nodes/subnets/default"},
		}}},
	}}
}

func TestANewDiskUnderAnOldNameIsKept(t *testing.T) {
	simulate(t, removedVM(azuresim.VM{DeleteOptions: true}), func(w *world) {
		vm := w.machines("workers")[0]
		w.fault(azuresim.Fault{Method: "DELETE", Status: 403, Times: 1})
		w.remove("workers", vm)
		w.run(5 * time.Minute)
		w.check(w.sim.DeleteResource(vm.ID))
		w.check(w.sim.AddResource(osDisk("removed-osdisk", nil)))
		want := w.sim.ResourceIDs()
		w.run(15 * time.Minute)
		w.holds(want)
	})
}

// A new VM's disks are tagged after its creation, and Azure Policy can tag anything at any time.
func TestAPartThatIsTaggedWhileItsVMGoesIsStillDeleted(t *testing.T) {
	s := removedVM(azuresim.VM{DeleteOptions: true, DataDisks: []azuresim.DataDisk{{Name: "removed-scratch", Delete: true}}})
	s.Switches.LateCascade = true
	simulate(t, s, func(w *world) {
		want := w.survivors("")
		w.remove("workers", w.machines("workers")[0])
		w.run(scanInterval)
		equal(w, "deletes so far", len(w.calls("DeleteVM", "DeleteNIC", "DeleteDisk")), 1)
		for _, id := range without(w.sim.ResourceIDs(), want) {
			w.check(w.sim.SetTags(id, map[string]string{"cost-centre": "42"}))
		}
		w.holdsAgain(want)
		equal(w, "parts that were kept, and deleted", [2]int{w.logged(`"Kept"`), len(w.calls("DeleteNIC", "DeleteDisk"))}, [2]int{0, 3})
	})
}

// copyOf is a disk that was restored from a snapshot, with these tags.
func copyOf(name string, tags map[string]string) azuresim.Resource {
	disk := osDisk(name, tags)
	disk.Properties["creationData"] = map[string]any{"createOption": "Copy", "sourceResourceId": home + "/providers/Microsoft.Compute/snapshots/nightly"}
	return disk
}

func (w *world) tagsOf(id string) map[string]string {
	resource, _ := w.sim.Resource(id)
	all, _ := resource["tags"].(map[string]any)
	tags := map[string]string{}
	for name, value := range all {
		tags[name] = fmt.Sprint(value)
	}
	return tags
}

func TestAMarkSaysNothingAboutACopy(t *testing.T) {
	bothWays(t, removedVM(azuresim.VM{}), func(w *world) {
		vm := w.machines("workers")[0]
		w.fault(azuresim.Fault{Method: "DELETE", Status: 403, Times: 1})
		w.remove("workers", vm)
		w.run(2 * time.Minute)
		onDisk, onNIC := w.tagsOf(disks+"removed-osdisk"), w.tagsOf(removedNIC)
		equal(w, "the parts are marked", onDisk["azscaler-teardown"] != "" && onNIC["azscaler-teardown"] != "", true)
		for _, id := range []string{vm.ID, disks + "removed-osdisk", removedNIC} {
			w.check(w.sim.DeleteResource(id))
		}
		for _, r := range []azuresim.Resource{
			osDisk("removed-osdisk", onDisk), copyOf("backup", onDisk), strayNIC("removed-nic-0", onNIC), strayNIC("exported", onNIC),
		} {
			w.check(w.sim.AddResource(r))
		}
		want := w.sim.ResourceIDs()
		w.run(15 * time.Minute)
		w.holds(want)
		w.restart()
		w.run(time.Hour)
		w.command("", "sweep", "--delete", "--yes", "--include-name-only").want(w, 0, "Nothing is left behind")
		w.holds(want)
	})
}

func TestAnOldMarkWithoutASecondProofIsLeftToSweep(t *testing.T) {
	mark := map[string]string{"azscaler-teardown": "v1 946684000 6f1c0d52-0000-4000-8000-000000000001 azuredeploy", "azscaler-teardown-vm": "rg/gone"}
	s := standardPool(azuresim.Pool{})
	s.Resources = []azuresim.Resource{osDisk("gone-osdisk", mark), strayNIC("gone-nic-0-copy", mark), copyOf("backup", mark)}
	simulate(t, s, func(w *world) {
		before := w.sim.ResourceIDs()
		w.run(time.Hour)
		w.command("", "sweep", "--delete", "--yes").want(w, 0, "may have been copied", "removes 0 of 2")
		w.holds(before)
		w.command("", "sweep", "--delete", "--yes", "--include-name-only").want(w, 0)
		w.holds(without(before, []string{s.Resources[0].ID, s.Resources[1].ID}))
	})
}

func TestOwnershipTagsSayNothingAboutACopiedDisk(t *testing.T) {
	simulate(t, setup{pools: workersPool(0, 9, "sizes: [Standard_D2s_v3]")}, func(w *world) {
		before := w.sim.ResourceIDs()
		w.startWith("workers", 1)
		w.run(time.Minute)
		vm := w.machines("workers")[0]
		owned := w.tagsOf(disks + vm.Name + "-os")
		equal(w, "the original's pool", owned["azscaler-pool"], "workers")
		for _, name := range []string{"backup", "mounted"} {
			w.check(w.sim.AddResource(copyOf(name, owned)))
		}
		want := slices.Sorted(slices.Values(append(before, disks+"backup", disks+"mounted")))
		attach := `{"properties": {"storageProfile": {"dataDisks": [{"lun": 0, "createOption": "Attach", "managedDisk": {"id": "` + disks + `mounted"}}]}}}`
		equal(w, "the status of the update", w.asAnotherClient(http.MethodPatch, vm.ID, attach), http.StatusOK)
		w.run(time.Minute)
		w.remove("workers", vm)
		w.run(time.Hour)
		w.holds(want)
		w.command("", "sweep", "--delete", "--yes", "--include-name-only").want(w, 0, "Nothing is left behind")
		w.command("", "pool", "destroy", "workers", "--yes").want(w, 0, "it is a copy")
		w.holds(want)
	})
}
