package command_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/azscaler/azscaler/internal/azuresim/command"
)

func TestRunWritesTheClientFilesAndStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := t.TempDir()
	var stdout strings.Builder
	if err := command.Run(ctx, []string{"--listen", "127.0.0.1:0", "--dir", dir}, &stdout, io.Discard); err != nil {
		t.Fatal(err)
	}
	if want := "SSL_CERT_FILE=" + filepath.Join(dir, "ca.pem"); !strings.Contains(stdout.String(), want) {
		t.Errorf("stdout = %q, want %s in it", stdout.String(), want)
	}
	if _, err := os.Stat(filepath.Join(dir, "azure.json")); err != nil {
		t.Error(err)
	}
}

func TestBadArguments(t *testing.T) {
	dir := t.TempDir()
	for want, args := range map[string][]string{
		"--dir is required":   {},
		"unexpected argument": {"--dir", dir, "serve"},
		"absent.yaml":         {"--dir", dir, "--scenario", filepath.Join(dir, "absent.yaml")},
		"kubeconfig":          {"--dir", dir, "--kubeconfig", filepath.Join(dir, "absent")},
	} {
		if err := command.Run(t.Context(), args, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: error = %v, want %q", args, err, want)
		}
	}
}
