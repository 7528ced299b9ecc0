// Command demo starts the simulator and the real server, makes the autoscaler's
// calls over gRPC, and tells what happened. AZSCALER names the server's binary.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/internal/externalgrpc/protos"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
}

func scenario() azuresim.Scenario {
	const second = azuresim.Duration(time.Second)
	tags := map[string]string{"cluster-autoscaler-name": "demo", "min": "0", "max": "10"}
	return azuresim.Scenario{
		Timing: azuresim.Timing{Create: second, Delete: second, Fail: second, Network: second / 10},
		ScaleSets: []azuresim.ScaleSet{
			{Name: "primary", Size: "Standard_D4s_v5", Tags: tags},
			// Azure itself would leave this set's NICs and disks behind.
			{Name: "reserve", Size: "Standard_D2s_v3", Tags: tags, Flexible: true, DetachOnDelete: true},
			{Name: "unrelated", Capacity: 2},
		},
	}
}

func run() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "azscaler-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sim, err := azuresim.New(scenario())
	if err != nil {
		return err
	}
	azure, err := sim.Listen("", dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, azure.Close()) }()

	socket := "unix://" + filepath.Join(dir, "grpc.sock")
	server := exec.CommandContext(ctx, os.Getenv("AZSCALER"), "serve", "--listen="+socket, "--http-listen=127.0.0.1:0",
		"--cloud-config="+filepath.Join(dir, "azure.json"), "--node-group-auto-discovery=label:cluster-autoscaler-name=demo")
	server.Env = azure.Env()
	stopped := make(chan []byte)
	go func() {
		log, err := server.CombinedOutput()
		cancel()
		stopped <- fmt.Appendln(log, err)
	}()
	defer func() {
		cancel()
		if log := <-stopped; err != nil {
			err = fmt.Errorf("%w\nThe server (AZSCALER=%s) said:\n%s", err, server.Path, log)
		}
	}()

	conn, err := grpc.NewClient(socket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, MaxDelay: 50 * time.Millisecond}, MinConnectTimeout: time.Second}))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	s := &story{sim: sim, client: protos.NewCloudProviderClient(conn), start: time.Now(), before: sim.ResourceIDs()}
	return s.tell(ctx)
}
