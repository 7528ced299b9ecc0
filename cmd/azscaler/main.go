// Command azscaler is an Azure backend for the Kubernetes cluster-autoscaler.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/azscaler/azscaler/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	os.Exit(cli.Run(ctx, os.Args[1:], cli.System{In: os.Stdin, Out: os.Stdout, Err: os.Stderr, Getenv: os.Getenv}))
}
