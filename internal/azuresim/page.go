package azuresim

import (
	"maps"
	"sort"
	"strconv"
)

// page answers with one page of a list that is ordered by serial number. The next link names the last serial
// shown, so what is created or deleted between pages shifts nothing. show returns nil for an item that is left out.
func page[T any](s *Sim, r *request, items []T, serial func(T) int, show func(T) object) (reply, *failure) {
	link := func(after int) string {
		query := maps.Clone(r.query)
		query.Set("$skiptoken", strconv.Itoa(after))
		return r.origin + r.url.EscapedPath() + "?" + query.Encode()
	}
	after := 0
	if token := r.query.Get("$skiptoken"); token != "" {
		var err error
		if after, err = strconv.Atoi(token); err != nil {
			return reply{}, invalidParameter("$skiptoken", "The continuation token '%s' is invalid.", token)
		}
	} else if s.switches.EmptyPages {
		return success(object{"value": []any{}, "nextLink": link(0)})
	}
	values := []any{}
	for _, item := range items[sort.Search(len(items), func(i int) bool { return serial(items[i]) > after }):] {
		view := show(item)
		if view == nil {
			continue
		}
		if len(values) == s.pageSize {
			return success(object{"value": values, "nextLink": link(after)})
		}
		values, after = append(values, view), serial(item)
	}
	return success(object{"value": values})
}

func (s *Sim) resourcePage(r *request, items collection, show func(*resource) object) (reply, *failure) {
	return page(s, r, items, func(res *resource) int { return res.serial }, show)
}

// machinePage leaves out the machines that are too new to be listed.
func (s *Sim) machinePage(r *request, items []*machine, show func(*machine) object) (reply, *failure) {
	return page(s, r, items, func(m *machine) int { return m.res.serial }, func(m *machine) object {
		if s.now.Before(m.listedAt) {
			return nil
		}
		return show(m)
	})
}
