package kubelet

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/azscaler/azscaler/internal/azuresim"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls in real time, since the API server is another process.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// startAPIServer runs a private etcd and kube-apiserver on loopback until the test ends.
func startAPIServer(t *testing.T) *rest.Config {
	for _, program := range []string{"etcd", "kube-apiserver"} {
		if _, err := exec.LookPath(program); err != nil || testing.Short() {
			t.Skip("needs etcd and kube-apiserver on PATH, and no -short")
		}
	}
	dir := t.TempDir()
	start := func(program string, args ...string) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // killed by the context, so it always reports an error
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	keyFile, tokenFile := filepath.Join(dir, "key.pem"), filepath.Join(dir, "tokens.csv")
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), 0o600))
	check(t, os.WriteFile(tokenFile, []byte("token,test,1,system:masters\n"), 0o600))
	etcd, port := "http://127.0.0.1:"+freePort(t), freePort(t)
	start("etcd", "--data-dir="+filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:0")
	start("kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+dir, "--bind-address=127.0.0.1", "--secure-port="+port,
		"--advertise-address=192.0.2.1", "--endpoint-reconciler-type=none", "--token-auth-file="+tokenFile, "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=test", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile)
	return &rest.Config{Host: "https://127.0.0.1:" + port, BearerToken: "token", TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
}

func TestNodesAndPodsFollowTheirVMs(t *testing.T) {
	config := startAPIServer(t)
	client, err := coreClient(config)
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	eventually(t, "the API server is up", func() bool { return client.Get().Resource("namespaces").Name("default").Do(ctx).Error() == nil })
	sim, err := azuresim.New(azuresim.Scenario{ScaleSets: []azuresim.ScaleSet{{Name: "a", Capacity: 1}}})
	check(t, err)
	done := make(chan error)
	go func() { done <- Run(ctx, sim, config) }()
	defer func() { cancel(); check(t, <-done) }()

	const name = "a000000"
	vm := sim.Machines()[0].ID
	nodeIs := func(ready bool, taints int) func() bool {
		return func() bool {
			var node corev1.Node
			return client.Get().Resource("nodes").Name(name).Do(ctx).Into(&node) == nil && isReady(&node) == ready && len(node.Spec.Taints) == taints
		}
	}
	getPod := func(pod string) rest.Result {
		return client.Get().Namespace("default").Resource("pods").Name(pod).Do(ctx)
	}
	eventually(t, "the Node is Ready and untainted", nodeIs(true, 0))

	check(t, sim.SetState(vm, "Succeeded", "", "deallocated"))
	eventually(t, "the Node is NotReady", nodeIs(false, 1))
	check(t, client.Delete().Resource("nodes").Name(name).Do(ctx).Error())
	check(t, sim.SetState(vm, "Succeeded", "", "running"))
	eventually(t, "the Node is back", nodeIs(true, 0))

	for _, pod := range []string{"evicted", "stranded"} {
		check(t, client.Post().Namespace("default").Resource("pods").Body(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: pod}, Spec: corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "c", Image: "i"}}},
		}).Do(ctx).Error())
		eventually(t, "the pod runs", func() bool {
			var got corev1.Pod
			return getPod(pod).Into(&got) == nil && got.Status.Phase == corev1.PodRunning
		})
	}
	check(t, client.Delete().Namespace("default").Resource("pods").Name("evicted").Do(ctx).Error())
	eventually(t, "the terminating pod has gone", func() bool { return apierrors.IsNotFound(getPod("evicted").Error()) })
	check(t, sim.DeleteScaleSet("a"))
	eventually(t, "the Node and its pod have gone", func() bool {
		return apierrors.IsNotFound(client.Get().Resource("nodes").Name(name).Do(ctx).Error()) && apierrors.IsNotFound(getPod("stranded").Error())
	})
}
