// Package command is the azscaler-sim command line.
package command

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/internal/azuresim/kubelet"
)

// Run serves the simulator until the context ends. Once it is listening, it prints the variables that a client
// needs to stdout, one NAME=value a line.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	flags := flag.NewFlagSet("azscaler-sim", flag.ContinueOnError)
	flags.SetOutput(stderr)
	scenarioPath := flags.String("scenario", "", "YAML or JSON `file` that declares the fleet and its faults (default: an empty resource group)")
	listen := flags.String("listen", "127.0.0.1:8443", "loopback `address` to serve HTTPS on; port 0 picks a free one")
	dir := flags.String("dir", "", "`directory` to write ca.pem, env.json and azure.json to, replacing any that are there (required)")
	kubeconfig := flags.String("kubeconfig", "", "kubeconfig `file` of a test cluster in which to register a Node for each running VM")
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return nil
	case err != nil:
		return fmt.Errorf("arguments: %w", err)
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case *dir == "":
		return errors.New("--dir is required: it is where the client's azure.json is written")
	}

	var scenario azuresim.Scenario
	if *scenarioPath != "" {
		if scenario, err = azuresim.Load(*scenarioPath); err != nil {
			return err
		}
	}
	sim, err := azuresim.New(scenario)
	if err != nil {
		return fmt.Errorf("scenario %s: %w", *scenarioPath, err)
	}
	var cluster *rest.Config
	if *kubeconfig != "" {
		if cluster, err = clientcmd.BuildConfigFromFlags("", *kubeconfig); err != nil {
			return fmt.Errorf("kubeconfig: %w", err)
		}
	}

	server, err := sim.Listen(*listen, *dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	_, _ = fmt.Fprintf(stderr, "Simulating Azure at %s; its cloud config is %s\n", server.URL, filepath.Join(*dir, "azure.json"))
	if _, err := fmt.Fprintln(stdout, strings.Join(server.Env(), "\n")); err != nil {
		return fmt.Errorf("printing the environment: %w", err)
	}
	if cluster != nil {
		return kubelet.Run(ctx, sim, cluster)
	}
	<-ctx.Done()
	return nil
}
