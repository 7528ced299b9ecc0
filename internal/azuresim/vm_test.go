package azuresim_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/azscaler/azscaler/internal/azuresim"
)

func nicBody(extra object) object {
	ip := object{"subnet": object{"id": network + "virtualNetworks/v/subnets/s"}}
	maps.Copy(ip, extra)
	return properties(object{"ipConfigurations": []any{object{"name": "ip", "properties": ip}}})
}

func vmBody(nic string) object {
	return properties(object{
		"hardwareProfile": object{"vmSize": "Standard_D2s_v5"},
		"storageProfile":  object{"imageReference": object{"publisher": "Canonical"}, "osDisk": object{"createOption": "FromImage"}},
		"osProfile":       object{"customData": "c2VjcmV0"},
		"networkProfile":  object{"networkInterfaces": []any{object{"id": nics + nic}}},
	})
}

func TestPartsMustGoInOrder(t *testing.T) {
	simulate(t, azuresim.Scenario{VMs: []azuresim.VM{{Name: "x", PublicIP: true, Identity: true}}}, func(w *world) {
		const publicIP = network + "publicIPAddresses/x-pip"
		principal := at(w.get(vms+"x").body, "identity.principalId").(string)
		w.expect("400 NicInUse", "DELETE", nics+"x-nic-0", nil)
		w.expect("409 OperationNotAllowed", "DELETE", disks+"x-osdisk", nil)
		w.expect("202", "DELETE", vms+"x", nil)
		w.expect("409 OperationNotAllowed", "PATCH", vms+"x", object{"tags": object{"a": "b"}})
		settle()
		w.expect("204", "DELETE", vms+"x", nil)
		w.expect("400 PublicIPAddressCannotBeDeleted", "DELETE", publicIP, nil)
		w.expect("200", "DELETE", nics+"x-nic-0", nil)
		check(w.t, finish(w.compute.NewDisksClient().BeginDelete(w.t.Context(), rg, "x-osdisk", nil)))
		w.expect("202", "DELETE", publicIP, nil)
		const assignments = subscription + "/providers/Microsoft.Authorization/roleAssignments?$filter=principalId eq "
		equal(w.t, "another principal's assignments", w.get(assignments+"'other'").count("value"), 0)
		w.expect("200", "DELETE", at(w.get(assignments+"'"+principal+"'").body, "value.0.id").(string), nil)
		settle()
		equal(w.t, "resources", w.ResourceIDs(), nil)
	})
}

func TestDeleteOptionsCascade(t *testing.T) {
	vm := azuresim.VM{Name: "x", DeletePublicIP: true, PartsResourceGroup: "parts", DataDisks: []azuresim.DataDisk{{Name: "keep"}, {Name: "drop", Delete: true}}}
	simulate(t, azuresim.Scenario{VMs: []azuresim.VM{vm}, Switches: switches{LateCascade: true}}, func(w *world) {
		inParts := strings.NewReplacer("/rg/", "/parts/").Replace
		w.expect("200", "PATCH", vms+"x", object{"properties": object{
			"storageProfile": object{"osDisk": object{"deleteOption": "Delete"}},
			"networkProfile": object{"networkInterfaces": []any{object{"id": inParts(nics + "x-nic-0"), "properties": object{"deleteOption": "Delete"}}}},
		}})
		w.expect("202", "DELETE", vms+"x", nil)
		time.Sleep(25 * time.Second)
		equal(w.t, "parts just after the VM has gone", len(w.ResourceIDs()), 5)
		settle()
		equal(w.t, "resources", w.ResourceIDs(), []string{inParts(disks + "keep")})
	})
}

func TestCreatingAVM(t *testing.T) {
	simulate(t, azuresim.Scenario{}, func(w *world) {
		w.expect("404 NotFound", "PUT", vms+"x", vmBody("n"))
		w.expect("201", "PUT", nics+"n", nicBody(nil))
		creation := w.expect("201", "PUT", vms+"x", vmBody("n"), "If-None-Match", "*")
		equal(w.t, "bootstrap data", at(creation.body, "properties.osProfile.customData"), nil)
		w.expect("412 PreconditionFailed", "PUT", vms+"x", vmBody("n"), "If-None-Match", "*")
		w.expect("400 NicInUse", "PUT", vms+"y", vmBody("n"))
		settle()
		equal(w.t, "creation", w.outcome(creation), "Succeeded")
		w.expect("200", "PUT", vms+"x", vmBody("n"))
		equal(w.t, "destroyed", w.reasons(), reasons{azuresim.ReasonOverwritten: 1})
		mentions(w.t, at(w.get(subscription+"/providers/Microsoft.Compute/virtualMachines").body, "value.0.id"), "/resourceGroups/RG/")
	})
}

func TestAFailedOrRefusedCreationReservesTheNIC(t *testing.T) {
	for code, status := range map[string]string{"AllocationFailed": "201", "SkuNotAvailable": "409 SkuNotAvailable"} {
		simulate(t, azuresim.Scenario{StockOuts: []azuresim.StockOut{{Code: code}}}, func(w *world) {
			w.expect("201", "PUT", nics+"n", nicBody(nil))
			w.expect(status, "PUT", vms+"x", vmBody("n"))
			settle()
			w.send("DELETE", vms+"x", nil)
			settle()
			w.expect("400 NicReservedForAnotherVm", "DELETE", nics+"n", nil)
			time.Sleep(80 * time.Second)
			w.expect("200", "DELETE", nics+"n", nil)
		})
	}
}

func TestTags(t *testing.T) {
	simulate(t, azuresim.Scenario{VMs: []azuresim.VM{{Name: "x", Tags: map[string]string{"Owner": "a", "old": "b"}}}}, func(w *world) {
		t := w.t
		client, err := armresources.NewTagsClient(azuresim.Subscription, staticCredential{}, w.options)
		check(t, err)
		patch := func(operation armresources.TagsPatchOperation, name, value string) error {
			_, err := client.UpdateAtScope(t.Context(), vms+"x", armresources.TagsPatchResource{
				Operation: &operation, Properties: &armresources.Tags{Tags: map[string]*string{name: &value}},
			}, nil)
			return err
		}
		check(t, patch("Merge", "owner", "c"))
		check(t, patch("Delete", "old", "b"))
		equal(t, "a slash", cause(patch("Merge", "a/b", "")), "400 InvalidTagNameCharacters")
		equal(t, "a long value", cause(patch("Merge", "a", strings.Repeat("x", 257))), "400 InvalidTagValueLength")
		equal(t, "tags", w.Machines()[0].Tags, map[string]string{"Owner": "c"})
		found := w.get(subscription + "/resources?$filter=tagName eq 'OWNER'")
		equal(t, "found by tag", found.body["value"], any([]any{object{"id": vms + "x", "name": "x", "type": "Microsoft.Compute/virtualMachines", "location": "eastus"}}))
	})
}

func TestAVHDWithASnapshotAndALingeringLease(t *testing.T) {
	vm := azuresim.VM{Name: "x", OSDisk: "vhd", Snapshots: true, LingeringLease: true, StorageSuffix: "core.example"}
	simulate(t, azuresim.Scenario{VMs: []azuresim.VM{vm}}, func(w *world) {
		t, ctx := w.t, w.t.Context()
		uri := at(w.get(vms+"x").body, "properties.storageProfile.osDisk.vhd.uri").(string)
		account := at(w.get(subscription+"/providers/Microsoft.Storage/storageAccounts").body, "value.0").(object)
		open := func(key string) *container.Client {
			credential, err := container.NewSharedKeyCredential(account["name"].(string), key)
			check(t, err)
			client, err := container.NewClientWithSharedKeyCredential(at(account, "properties.primaryEndpoints.blob").(string)+"vhds", credential,
				&container.ClientOptions{ClientOptions: w.options.ClientOptions})
			check(t, err)
			return client
		}
		vhds := open(at(w.send("POST", account["id"].(string)+"/listKeys", nil).body, "keys.0.value").(string))
		remove := func(client *container.Client, options *blob.DeleteOptions) string {
			_, err := client.NewBlobClient("x-osdisk.vhd").Delete(ctx, options)
			return cause(err)
		}
		w.expect("202", "DELETE", vms+"x", nil)
		settle()

		page, err := vhds.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Include: container.ListBlobsInclude{Snapshots: true, Metadata: true}}).NextPage(ctx)
		check(t, err)
		equal(t, "the blob and its snapshot", len(page.Segment.BlobItems), 2)
		equal(t, "with a wrong key", remove(open("d3Jvbmc="), nil), "403 AuthenticationFailed")
		equal(t, "while leased", remove(vhds, nil), "412 LeaseIdMissing")
		leases, err := lease.NewBlobClient(vhds.NewBlobClient("x-osdisk.vhd"), nil)
		check(t, err)
		_, err = leases.BreakLease(ctx, &lease.BlobBreakOptions{BreakPeriod: new(int32(0))})
		check(t, err)
		head, err := vhds.NewBlobClient("x-osdisk.vhd").GetProperties(ctx, nil)
		check(t, err)
		equal(t, "lease", *head.LeaseState, lease.StateTypeBroken)
		equal(t, "with a snapshot", remove(vhds, nil), "409 SnapshotsPresent")
		equal(t, "listed before", slices.Contains(w.ResourceIDs(), uri), true)
		equal(t, "snapshots included", remove(vhds, &blob.DeleteOptions{DeleteSnapshots: new(blob.DeleteSnapshotsOptionTypeInclude)}), "<nil>")
		equal(t, "a second time", remove(vhds, nil), "404 BlobNotFound")
	})
}

func TestLoadBalancer(t *testing.T) {
	const balancer, publicIP = network + "loadBalancers/lb", network + "publicIPAddresses/p"
	body := func(sku string, frontend object) object {
		b := properties(object{
			"frontendIPConfigurations": []any{object{"name": "f", "properties": frontend}},
			"backendAddressPools":      []any{object{"name": "pool"}},
		})
		b["sku"] = object{"name": sku}
		return b
	}
	internal, public := object{"subnet": object{"id": network + "virtualNetworks/v/subnets/s"}}, object{"publicIPAddress": object{"id": publicIP}}
	member := nicBody(object{"loadBalancerBackendAddressPools": []any{object{"id": balancer + "/backendAddressPools/pool"}}})
	simulate(t, azuresim.Scenario{Resources: []azuresim.Resource{{ID: publicIP}}}, func(w *world) {
		w.expect("400 InvalidResourceReference", "PUT", nics+"n", member)
		etag := w.expect("201", "PUT", balancer, body("Standard", internal)).header.Get("ETag")
		w.expect("200", "PUT", balancer, body("Standard", internal), "If-Match", etag)
		w.expect("412 PreconditionFailed", "PUT", balancer, body("Standard", internal), "If-Match", etag)
		equal(w.t, "a new SKU", w.send("PUT", balancer, body("Basic", internal)).status, 400)
		equal(w.t, "a public frontend", w.send("PUT", balancer, body("Standard", public)).status, 400)
		w.expect("201", "PUT", nics+"n", member)
		equal(w.t, "member", at(w.get(balancer).body, "properties.backendAddressPools.0.properties.backendIPConfigurations.0.id"), any(nics+"n/ipConfigurations/ip"))
		equal(w.t, "a delete while in use", w.send("DELETE", balancer, nil).status, 400)
		w.expect("200", "DELETE", nics+"n", nil)
		settle()
		w.expect("202", "DELETE", balancer, nil)
	})
}

func TestRoutesAreChildrenOfTheirTable(t *testing.T) {
	const table = network + "routeTables/t"
	simulate(t, azuresim.Scenario{Resources: []azuresim.Resource{
		{ID: table + "/routes/b"}, {ID: table, Properties: object{"routes": []object{{"name": "a"}}}},
	}}, func(w *world) {
		equal(w.t, "routes", w.get(table).count("properties.routes"), 2)
		w.expect("202", "DELETE", table+"/routes/a", nil)
		settle()
		equal(w.t, "resources", w.ResourceIDs(), []string{table, table + "/routes/b"})
	})
}

func TestAgentPool(t *testing.T) {
	const pools, size = group + "/providers/Microsoft.ContainerService/managedClusters/aks/agentPools/", "Standard_D2s_v5"
	manual := func(count int) object {
		return object{"properties": object{"virtualMachinesProfile": object{"scale": object{"manual": []any{object{"size": size, "count": count}}}}}}
	}
	simulate(t, azuresim.Scenario{AgentPools: []azuresim.AgentPool{
		{Name: "fixed", Counts: map[string]int{size: 1, "Standard_D4s_v5": 1}}, {Name: "auto", Counts: map[string]int{size: 0}, Autoscale: true},
	}}, func(w *world) {
		t := w.t
		etag := at(w.get(pools+"fixed").body, "properties.eTag").(string)
		write := w.expect("200", "PUT", pools+"fixed", manual(3), "If-Match", etag)
		w.expect("409 OperationNotAllowed", "POST", pools+"fixed/deleteMachines", object{"machineNames": []string{w.Machines()[0].Name}})
		settle()
		equal(t, "the write", w.outcome(write), "Succeeded")
		equal(t, "the size that was left out", w.reasons(), reasons{azuresim.ReasonScaleIn: 1})
		w.expect("412 PreconditionFailed", "PUT", pools+"fixed", manual(3), "If-Match", etag)

		victim := w.Machines()[0].Name
		w.expect("202", "POST", pools+"fixed/deleteMachines", object{"machineNames": []string{victim}})
		w.expect("200", "PUT", pools+"auto", object{}, "Target-Count", "2", "SKU", size)
		settle()
		equal(t, "count", at(w.get(pools+"fixed").body, "properties.virtualMachinesProfile.scale.manual.0.count"), any(2.0))
		equal(t, "status", at(w.get(pools).body, "value.1.properties.virtualMachineNodesStatus.0.count"), any(2.0))
		equal(t, "parts left", strings.Contains(strings.Join(w.ResourceIDs(), " "), victim), false)
		old := w.get("https://arm.test" + pools + "auto?api-version=2025-10-02-preview")
		equal(t, "the older shape", at(old.body, "properties.virtualMachinesProfile.scale.autoscale.size"), any(size))
	})
}
