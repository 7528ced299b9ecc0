package azuresim_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/resources/armresources"

	"github.com/azscaler/azscaler/internal/azuresim"
)

const deployments = group + "/providers/Microsoft.Resources/deployments/"

var testCluster = azuresim.Cluster{Pools: []azuresim.Pool{
	{Name: "linux", Count: 1, Identity: true, PublicIP: true, DataDisks: 1},
	{Name: "win", Count: 1, Windows: true, VHD: true},
}}

// growLinux deploys the exported template from index 5 to 7, after edit has had its resources.
func (w *world) growLinux(edit func([]any) []any) error {
	client, err := armresources.NewDeploymentsClient(azuresim.Subscription, staticCredential{}, w.options)
	check(w.t, err)
	exported, err := client.ExportTemplate(w.t.Context(), rg, "azuredeploy", nil)
	check(w.t, err)
	template, parameters := exported.Template.(object), testCluster.Parameters()
	template["resources"] = edit(template["resources"].([]any))
	delete(template, "outputs")
	parameters["linuxOffset"], parameters["linuxCount"] = object{"value": 5}, object{"value": 7}
	return finish(client.BeginCreateOrUpdate(w.t.Context(), rg, "grow", armresources.Deployment{Properties: &armresources.DeploymentProperties{
		Mode: new(armresources.DeploymentModeIncremental), Template: template, Parameters: parameters,
	}}, nil))
}

// linuxOnly leaves the other pools out, but not the dependency on the virtual network.
func linuxOnly(resources []any) []any {
	return slices.DeleteFunc(resources, func(r any) bool { return !strings.Contains(at(r, "name").(string), "'linux") })
}

func selfContained(resources []any) []any {
	resources = linuxOnly(resources)
	for _, r := range resources {
		if needs, has := at(r, "dependsOn").([]any); has {
			r.(object)["dependsOn"] = slices.DeleteFunc(needs, func(name any) bool { return name == "[variables('vnetID')]" })
		}
	}
	return resources
}

func TestGrowingAPool(t *testing.T) {
	simulate(t, azuresim.Scenario{Clusters: []azuresim.Cluster{testCluster}}, func(w *world) {
		t, before := w.t, len(w.ResourceIDs())
		err := w.growLinux(linuxOnly)
		equal(t, "a dependency that was left out", cause(err), "400 InvalidTemplate")
		mentions(t, err, "k8s-vnet-12345678", "is not defined in the template")

		check(t, w.growLinux(selfContained))
		var names []string
		for _, m := range w.Machines() {
			names = append(names, m.Group+" "+m.Name)
		}
		slices.Sort(names)
		equal(t, "VMs", names, []string{
			"linux k8s-linux-12345678-0", "linux k8s-linux-12345678-5", "linux k8s-linux-12345678-6", "master k8s-master-12345678-0", "win 1234k8s010",
		})
		// Each VM has a NIC, a public IP, two disks, an extension and a role assignment.
		equal(t, "new resources", len(w.ResourceIDs())-before, 2*7)
		equal(t, "destroyed", w.reasons(), reasons{})
		equal(t, "a secret on record", strings.Contains(fmt.Sprint(w.get(deployments).body), "simulated-secret"), false)

		check(t, w.growLinux(func(all []any) []any { return all }))
		equal(t, "after the whole template", w.reasons(), reasons{azuresim.ReasonOverwritten: 4})

		client, err := armresources.NewDeploymentsClient(azuresim.Subscription, staticCredential{}, w.options)
		check(t, err)
		check(t, finish(client.BeginDelete(t.Context(), rg, "grow", nil)))
		page, err := client.NewListByResourceGroupPager(rg, nil).NextPage(t.Context())
		check(t, err)
		equal(t, "history", len(page.Value), 1)
		equal(t, "VMs after their deployment has gone", len(w.Machines()), 5)
	})
}

func TestDeploymentFailures(t *testing.T) {
	simulate(t, azuresim.Scenario{Clusters: []azuresim.Cluster{testCluster}, Quotas: map[string]int{"cores": 8}}, func(w *world) {
		t, before := w.t, w.ResourceIDs()
		err := w.growLinux(selfContained)
		equal(t, "over quota", cause(err), "400 InvalidTemplateDeployment")
		mentions(t, err, "Total Regional Cores quota", "Additional Required: 4")
		equal(t, "resources", w.ResourceIDs(), before)

		w.SetQuota("cores", 100)
		w.SetStockOuts(azuresim.StockOut{ScaleSet: "linux", Room: 1})
		equal(t, "out of stock", cause(w.growLinux(selfContained)), "200 DeploymentFailed")
		equal(t, "states", w.states(), counts{"Succeeded running": 4, "Failed": 1})
		detail := at(w.get(deployments+"grow").body, "properties.error.details.0")
		equal(t, "outer code", at(detail, "code"), any("Conflict"))
		mentions(t, at(detail, "message"), `"code": "ResourceDeploymentFailure"`, `"code": "AllocationFailed"`)
	})
}

func TestALongHistoryLosesTheOriginalDeployment(t *testing.T) {
	simulate(t, azuresim.Scenario{Clusters: []azuresim.Cluster{{}}, Switches: switches{Unthrottled: true}}, func(w *world) {
		empty := object{"properties": object{"mode": "Incremental", "template": object{"$schema": "s", "contentVersion": "1", "resources": []any{}}}}
		for i := range 699 {
			w.expect("201", "PUT", fmt.Sprint(deployments, "d", i), empty)
		}
		w.expect("409 DeploymentActiveAndUneditable", "PUT", deployments+"d0", empty)
		w.expect("200", "GET", deployments+"azuredeploy", nil)
		w.expect("201", "PUT", deployments+"last", empty)
		w.expect("404 DeploymentNotFound", "POST", deployments+"azuredeploy/exportTemplate", nil)
	})
}
