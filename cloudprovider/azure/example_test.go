package azure_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/azscaler/azscaler/cloudprovider/azure"
	"github.com/azscaler/azscaler/internal/azuresim"
)

func Example() {
	ctx := context.Background()
	// In production, Options need only CloudConfig and the groups.
	options, sim, done := simulatedAzure()
	defer done()
	options.Nodes = []string{"0:10:workers"}

	provider, err := azure.New(ctx, options)
	check(err)
	check(provider.Refresh(ctx))
	group, err := provider.NodeGroup("workers")
	check(err)
	node, err := group.TemplateNodeInfo()
	check(err)
	fmt.Println("a new node has", node.Status.Allocatable.Cpu(), "CPUs")

	check(group.IncreaseSize(ctx, 3))
	fmt.Println("the target is", group.TargetSize())

	check(provider.Cleanup(ctx)) // sends what was accepted
	fmt.Println("Azure's capacity is", sim.Capacity("workers"))
	// Output:
	// a new node has 4 CPUs
	// the target is 5
	// Azure's capacity is 5
}

func ExampleVMIndex() {
	fmt.Println(azure.VMIndex("Linux", "k8s-agentpool1-11290731-12"))
	fmt.Println(azure.VMIndex("Windows", "3898k8s0312"))
	// Output:
	// 12 <nil>
	// 12 <nil>
}

func simulatedAzure() (options azure.Options, sim *azuresim.Sim, done func()) {
	sim, err := azuresim.New(azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{{Name: "workers", Size: "Standard_D4s_v5", Capacity: 2}}})
	check(err)
	dir, err := os.MkdirTemp("", "azscaler-")
	check(err)
	config, err := json.Marshal(sim.CloudConfig())
	check(err)
	env := map[string]string{"AZURE_ENVIRONMENT_FILEPATH": filepath.Join(dir, "env.json")}
	options = azure.Options{CloudConfig: filepath.Join(dir, "azure.json"), Transport: sim, Getenv: func(name string) string { return env[name] }}
	check(os.WriteFile(options.CloudConfig, config, 0o600))
	check(os.WriteFile(env["AZURE_ENVIRONMENT_FILEPATH"], []byte(`{"resourceManagerEndpoint": "https://127.0.0.1/", "activeDirectoryEndpoint": "https://127.0.0.1/"}`), 0o600))
	return options, sim, func() { check(os.RemoveAll(dir)) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
