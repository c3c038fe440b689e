package web

import (
	"slices"

	"github.com/duetime/duetime/app/tokens"
)

// A menu is a group of links. One with a title is folded away, so that a newcomer sees few things.
type menu struct {
	Title string
	Links []menuLink
}

type menuLink struct {
	Section, URL, Title string

	need tokens.Need
}

// Has reports whether the menu leads to a section.
func (m menu) Has(section string) bool {
	return slices.ContainsFunc(m.Links, func(l menuLink) bool { return l.Section == section })
}

// menus returns the links that the visitor may follow.
func (s *site) menus(v *visit) []menu {
	menus := []menu{
		{"", []menuLink{
			{"overview", s.prefix + "/", v.t("Overview"), readingCluster},
			{"tasks", s.prefix + "/tasks", v.t("Tasks"), reading},
			{"failures", s.prefix + "/failures", v.t("Failures"), reading},
			{"schedules", s.prefix + "/schedules", v.t("Schedules"), reading},
			{"orders", s.prefix + "/orders", v.t("Orders"), readingCluster},
		}},
		{v.t("Set up"), []menuLink{
			{"functions", s.prefix + "/functions", v.t("Functions"), reading},
			{"endpoints", s.prefix + "/endpoints", v.t("Endpoints"), reading},
			{"calendars", s.prefix + "/calendars", v.t("Calendars"), reading},
			{"tokens", s.prefix + "/tokens", v.t("Tokens"), administering},
			{"out", s.ReferenceURL, v.t("API reference"), reading},
		}},
		{v.t("Operate"), []menuLink{
			{"queues", s.prefix + "/queues", v.t("Queues"), readingCluster},
			{"workers", s.prefix + "/workers", v.t("Workers"), readingCluster},
			{"xxl-job", s.prefix + "/xxl-job", "xxl-job", readingCluster},
			{"audit", s.prefix + "/audit", v.t("Audit trail"), administering},
			{"out", s.prefix + riverUIPath + "/", "River UI", administering},
		}},
	}
	for i, m := range menus {
		menus[i].Links = slices.DeleteFunc(m.Links, func(l menuLink) bool { return !v.may(l.need) || l.URL == "" || l.Section == "orders" && s.Shop == nil })
	}
	return slices.DeleteFunc(menus, func(m menu) bool { return len(m.Links) == 0 })
}
