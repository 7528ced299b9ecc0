package externalgrpc_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/azscaler/azscaler/internal/azuresim"
	"github.com/azscaler/azscaler/internal/externalgrpc"
	"github.com/azscaler/azscaler/test/cluster/inprocess"
)

// listen serves the real provider on a socket until the test ends.
func listen(t testing.TB, address string, files externalgrpc.TLSFiles) net.Addr {
	t.Helper()
	listener, options, err := externalgrpc.Listen(t.Context(), address, files)
	check(t, err)
	provider, _ := inprocess.Provider(t, sets(azuresim.ScaleSet{Name: "workers"}), "0:1:workers")
	server := externalgrpc.NewServer(provider, options...)
	go func() { _ = server.Serve(listener) }() // a failure shows in the calls
	t.Cleanup(server.Stop)
	return listener.Addr()
}

// reach makes one call on a new connection.
func reach(target string, as credentials.TransportCredentials) error {
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(as), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	_, err = inprocess.Call(ctx, conn, "GPULabel", nil)
	return err
}

func wantRefusal(t *testing.T, address string, files externalgrpc.TLSFiles, want string) {
	t.Helper()
	listener, _, err := externalgrpc.Listen(t.Context(), address, files)
	if err == nil {
		check(t, listener.Close())
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("listening on %s: got %v, want %q", address, err, want)
	}
}

func TestUnixSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	address, plain := "unix://"+path, externalgrpc.TLSFiles{}

	check(t, os.WriteFile(path, []byte("precious"), 0o600))
	wantRefusal(t, address, plain, path)
	if data, _ := os.ReadFile(path); string(data) != "precious" {
		t.Fatal("a file that is no socket was replaced")
	}
	check(t, os.Remove(path))

	killed, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	check(t, err)
	killed.SetUnlinkOnClose(false)
	check(t, killed.Close())
	listen(t, address, plain)
	wantRefusal(t, address, plain, "another server")
	check(t, reach(address, insecure.NewCredentials()))
	info, err := os.Stat(path)
	check(t, err)
	if mode := info.Mode().Perm(); mode != 0o660 {
		t.Errorf("the socket has mode %o", mode)
	}

	wantRefusal(t, "unix://relative", plain, "absolute")
	wantRefusal(t, address+":1", plain, "colon")
	wantRefusal(t, path, plain, "neither")
}

func TestPlaintextOnlyOnLoopback(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "localhost:0"} {
		check(t, reach(listen(t, address, externalgrpc.TLSFiles{}).String(), insecure.NewCredentials()))
	}
	// No such port can be bound. An error about plaintext, and not about the port, shows that nothing tried to.
	for _, host := range []string{"", "0.0.0.0", "[::]", "192.0.2.1", "[::ffff:192.0.2.1]"} {
		wantRefusal(t, host+":99999", externalgrpc.TLSFiles{}, "plaintext is allowed only")
	}
}

// identity is a self-signed certificate, for either end, and so its own authority.
type identity struct{ cert, key []byte }

func newIdentity(t *testing.T) identity {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return identity{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})}
}

// trusting returns a client's credentials. The zero identity shows no certificate.
func (id identity) trusting(server identity) credentials.TransportCredentials {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(server.cert)
	if pair, err := tls.X509KeyPair(id.cert, id.key); err == nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return credentials.NewTLS(config)
}

func TestMutualTLSReloadsItsFiles(t *testing.T) {
	dir := t.TempDir()
	files := externalgrpc.TLSFiles{Cert: filepath.Join(dir, "cert"), Key: filepath.Join(dir, "key"), ClientCA: filepath.Join(dir, "ca")}
	write := func(path string, data []byte) { check(t, os.WriteFile(path, data, 0o600)) }
	server, client, nextServer, nextClient := newIdentity(t), newIdentity(t), newIdentity(t), newIdentity(t)

	wantRefusal(t, "127.0.0.1:0", externalgrpc.TLSFiles{Cert: files.Cert, Key: files.Key}, "needs all of")
	wantRefusal(t, "127.0.0.1:0", files, files.Cert)
	write(files.Cert, server.cert)
	write(files.Key, server.key)
	write(files.ClientCA, []byte("no certificate"))
	wantRefusal(t, "127.0.0.1:0", files, "holds no PEM certificate")
	write(files.ClientCA, client.cert)

	address := listen(t, "127.0.0.1:0", files).String()
	want := func(served bool, who string, as credentials.TransportCredentials) {
		t.Helper()
		if err := reach(address, as); (err == nil) != served {
			t.Errorf("%s: want served=%t, got %v", who, served, err)
		}
	}
	want(true, "the trusted client", client.trusting(server))
	want(false, "a plaintext client", insecure.NewCredentials())
	want(false, "a client without a certificate", identity{}.trusting(server))
	want(false, "a client of another authority", nextClient.trusting(server))

	write(files.Cert, nextServer.cert)
	want(true, "halfway through a renewal", client.trusting(server))
	write(files.Key, nextServer.key)
	write(files.ClientCA, nextClient.cert)
	want(true, "the renewed client", nextClient.trusting(nextServer))
	want(false, "the former client", client.trusting(nextServer))
}

// pingCounter counts the writes of a client that hold a ping.
type pingCounter struct {
	net.Conn
	pings *atomic.Int64
}

func (c pingCounter) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte{0, 0, 8, 0x6, 0, 0, 0, 0, 0}) {
		c.pings.Add(1)
	}
	return c.Conn.Write(p)
}

func TestCallsInARowShareOnePing(t *testing.T) {
	address := listen(t, "unix://"+filepath.Join(t.TempDir(), "s"), externalgrpc.TLSFiles{})
	var pings atomic.Int64
	conn, err := grpc.NewClient("passthrough:///server", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", address.String())
			return pingCounter{conn, &pings}, err
		}))
	check(t, err)
	defer func() { check(t, conn.Close()) }()
	// The client sends a second ping only once the first has been answered.
	started := time.Now()
	for pings.Load() < 2 && time.Since(started) < 30*time.Second {
		_, err := inprocess.Call(t.Context(), conn, "GPULabel", nil)
		check(t, err)
	}
	if took := time.Since(started); pings.Load() < 2 || took < 100*time.Millisecond {
		t.Errorf("the client sent %d pings in %s", pings.Load(), took)
	}
}
