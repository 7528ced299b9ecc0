package externalgrpc_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is protobuf built and read by field number, so that no test relies on the project's own .proto.
type message []byte

func (m message) number(field protowire.Number, value int64) message {
	return protowire.AppendVarint(protowire.AppendTag(slices.Clip(m), field, protowire.VarintType), uint64(value))
}

func (m message) double(field protowire.Number, value float64) message {
	return protowire.AppendFixed64(protowire.AppendTag(slices.Clip(m), field, protowire.Fixed64Type), math.Float64bits(value))
}

func (m message) nested(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(slices.Clip(m), field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, value string) message {
	return m.nested(field, []byte(value))
}

// fields cuts a message into its fields, each with its tag.
func (m message) fields() (fields []message) {
	for len(m) > 0 {
		_, _, length := protowire.ConsumeField(m)
		fields, m = append(fields, m[:length]), m[length:]
	}
	return fields
}

// all returns each value of a field, without its tag and length.
func (m message) all(field protowire.Number) (values []message) {
	for _, f := range m.fields() {
		if number, kind, length := protowire.ConsumeTag(f); number == field {
			value := f[length:]
			if kind == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			values = append(values, value)
		}
	}
	return values
}

// at follows field numbers down through nested messages. It is nil where one is absent.
func (m message) at(path ...protowire.Number) message {
	for _, field := range path {
		values := m.all(field)
		if len(values) == 0 {
			return nil
		}
		m = values[0]
	}
	return m
}

func (m message) asInt() int {
	value, _ := protowire.ConsumeVarint(m)
	return int(int64(value))
}

func (m message) asDouble() float64 {
	bits, _ := protowire.ConsumeFixed64(m)
	return math.Float64frombits(bits)
}

// wantBytes compares two messages byte for byte, except for the order of their fields.
func wantBytes(t *testing.T, got, want message) {
	t.Helper()
	sorted := func(m message) message {
		return slices.Concat(slices.SortedStableFunc(slices.Values(m.fields()), func(a, b message) int { return bytes.Compare(a, b) })...)
	}
	if !bytes.Equal(sorted(got), sorted(want)) {
		t.Errorf("the message is\n%x, want\n%x", sorted(got), sorted(want))
	}
}
