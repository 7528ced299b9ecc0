//go:build chart

package chart

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/azscaler/azscaler/internal/azuresim"
)

const release = "v0.0.1-test"

// wantWorking runs an installed azscaler in a directory of its own, with nothing of the checkout.
func wantWorking(t *testing.T, program string) {
	t.Helper()
	if version := run(t, program, "version"); !strings.Contains(version, release) {
		t.Errorf("the version is %q, want %s", version, release)
	}
	host, azure := newHost(t), newAzure(t, azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{{Name: "workers", Capacity: 1}}})
	_, err := host.Run("azscaler", program,
		[]string{"serve", "--listen=" + host.Socket(), "--http-listen=127.0.0.1:0", "--cloud-config=" + azure.ConfigFile, "--nodes=1:5:workers"}, azure.Env)
	check(t, err)
	d := dial(t, host.Socket())
	added := d.grow("workers")
	if capacity := azure.Capacity("workers"); capacity != 2 {
		t.Errorf("the capacity is %d, want 2", capacity)
	}
	d.remove("workers", added)
	eventually(t, "the set has shrunk again", func() bool { return azure.Capacity("workers") == 1 })
}

// The two ways run one after the other, so that the second finds the first's work in the build cache.
func TestInstalledOutsideTheCheckout(t *testing.T) {
	t.Run("archive", func(t *testing.T) {
		dist, home := t.TempDir(), t.TempDir()
		run(t, "make", "-C", repository, "dist", "DIST="+dist, "VERSION="+release, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
		archive, chart := fmt.Sprintf("azscaler_%s_%s_%s.tar.gz", release, runtime.GOOS, runtime.GOARCH), "azscaler-"+release[1:]+".tgz"
		for _, name := range []string{archive, chart} {
			if line := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, dist+"/"+name))), name); !strings.Contains(read(t, dist+"/SHA256SUMS"), line) {
				t.Errorf("SHA256SUMS lacks %s", line)
			}
		}
		run(t, "helm", "template", dist+"/"+chart, "--kube-version=1.34.0", "--values", example("monitored"))
		run(t, "tar", "-xzf", dist+"/"+archive, "-C", home)
		wantWorking(t, home+"/azscaler")
	})

	// Installs the commit that is checked out. Its dependencies come from this machine's module cache.
	t.Run("go install", func(t *testing.T) {
		const module = "github.com/azscaler/azscaler"
		home := t.TempDir()
		origin := filepath.Join(home, "origin.git")
		run(t, "git", "clone", "--quiet", "--bare", repository, origin)
		run(t, "git", "-C", origin, "update-ref", "refs/tags/"+release, "HEAD")
		install := exec.CommandContext(t.Context(), "go", "install", "-trimpath", "-modcacherw", module+"/cmd/azscaler@"+release)
		install.Dir, install.Env = home, append(os.Environ(),
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+origin+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module, "GIT_ALLOW_PROTOCOL=file",
			"GOPROXY=file://"+strings.TrimSpace(run(t, "go", "env", "GOMODCACHE"))+"/cache/download", "GONOPROXY="+module, "GOSUMDB=off",
			"GOMODCACHE="+home+"/modules", "GOBIN="+home, "GOFLAGS=", "CGO_ENABLED=0")
		_, err := output(install)
		check(t, err)
		wantWorking(t, home+"/azscaler")
	})
}
