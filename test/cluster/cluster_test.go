package cluster_test

import (
	"strings"
	"testing"

	"github.com/azscaler/azscaler/test/cluster"
)

func TestProcessesGetOnlyWhatTheyAreGiven(t *testing.T) {
	if err := cluster.Installed("kubectl", "env"); err != nil || testing.Short() {
		t.Skip("needs etcd, kube-apiserver and kubectl on PATH, and no -short")
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := cluster.Start(t.Context())
	check(err)
	defer func() { check(c.Close()) }()

	env, err := c.Run("env", "env", nil, nil)
	check(err)
	if env.ExitCode() != 0 || env.Log() != "" {
		t.Errorf("a process inherited %d variables", strings.Count(env.Log(), "\n"))
	}

	unbound, err := c.ServiceAccountKubeconfig(t.Context(), "default", "unbound")
	check(err)
	for kubeconfig, want := range map[string]string{c.Kubeconfig: "No resources found", unbound: `"system:serviceaccount:default:unbound" cannot list`} {
		kubectl, err := c.Run("kubectl", "kubectl", []string{"--kubeconfig=" + kubeconfig, "get", "nodes"}, nil)
		check(err)
		if code := kubectl.ExitCode(); !strings.Contains(kubectl.Log(), want) {
			t.Errorf("kubectl with %s exited %d with %q, want %q", kubeconfig, code, kubectl.Log(), want)
		}
	}
}
