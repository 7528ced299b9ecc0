package externalgrpc

import (
	"bytes"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// sink keeps what is written to it.
type sink struct {
	net.Conn
	written []byte
}

func (s *sink) Write(p []byte) (int, error) {
	s.written = append(s.written, p...)
	return len(p), nil
}

func frame(kind, flags byte, payload []byte) []byte {
	return append([]byte{0, byte(len(payload) >> 8), byte(len(payload)), kind, flags, 0, 0, 0, 0}, payload...)
}

// The stream is cut in two at every byte, and the answer falls due at the cut.
func TestLateAnswerGoesBetweenFrames(t *testing.T) {
	const data, ping, ack = 0x0, 0x6, 0x1
	units := [][]byte{
		frame(data, 0, slices.Concat(bandwidthAck, make([]byte, 300))),
		slices.Concat(frame(frameHeaders, 0, []byte("a")), frame(frameContinuation, flagEndHeaders, []byte("b"))),
		frame(ping, ack, make([]byte, 8)),
		frame(data, 0, nil),
	}
	stream, boundary := slices.Concat(units...), map[int]bool{0: true}
	for i := range units {
		boundary[len(slices.Concat(units[:i+1]...))] = true
	}
	synctest.Test(t, func(t *testing.T) {
		for cut := range stream {
			wire := &sink{}
			conn := &localConn{Conn: wire}
			write := func(p []byte) {
				before := slices.Clone(p)
				if n, err := conn.Write(p); n != len(p) || err != nil || !bytes.Equal(p, before) {
					t.Fatalf("cut at %d: wrote %d of %d bytes, or changed them: %v", cut, n, len(p), err)
				}
			}
			write(slices.Concat(units[0], bandwidthAck, stream[:cut]))
			time.Sleep(2 * pingDelay)
			synctest.Wait()
			write(stream[cut:])
			want := slices.Concat(units[0], stream, bandwidthAck)
			if boundary[cut] {
				want = slices.Concat(units[0], stream[:cut], bandwidthAck, stream[cut:])
			}
			if !bytes.Equal(wire.written, want) {
				t.Fatalf("cut at %d: the wire has\n%x, want\n%x", cut, wire.written, want)
			}
		}
	})
}
