package egress

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/duetime/duetime/internal/testing/check"
)

func policy(allow, deny string) Policy {
	return check.Must(Configured([]string{allow}, []string{deny, "none"}))
}

func TestAPolicyJudgesEverySpellingOfAnAddress(t *testing.T) {
	for _, c := range []struct{ name, allow, deny, passes, refused string }{
		{name: "empty", passes: "127.0.0.1 ::1 169.254.169.254"},
		{
			name: "default", deny: strings.Join(defaultDeny, ","),
			passes: "127.0.0.1 10.0.0.1 100.96.0.97 2001:db8::1 64:ff9b::192.0.2.1",
			refused: `169.254.169.254 ::ffff:169.254.169.254 ::169.254.169.254 64:ff9b::a9fe:a9fe 64:ff9b:1::a9fe:a9fe
				64:ff9b:1:a9fe:a9:fe00:: 2002:a9fe:a9fe:: fe80::1%eth0 fd00:ec2::254 100.100.100.200
				fd00:100::100:200 fd00:a9fe:a9fe::1 fd00:42::42 100.96.0.96 ::ffff:100.96.0.96 64:ff9b::100.96.0.96
				100.80.80.80 169.254.0.23 168.63.129.16 192.0.0.192`,
		},
		{name: "loopback", deny: "127.0.0.0/8", passes: "::1", refused: "127.9.9.9 0.0.0.0 :: ::%lo ::ffff:0.0.0.0"},
		{
			name: "deny wins", allow: " 10.1.2.3/8, 2001:db8::1,", deny: "10.0.0.5 ::ffff:10.9.0.0/112",
			passes:  "10.0.0.4 ::ffff:10.0.0.4 64:ff9b::10.0.0.4 2001:db8::1",
			refused: "10.0.0.5 10.9.1.1 192.0.2.1 2001:db8::2 2002:a00:4:: 0.0.0.0",
		},
	} {
		p := policy(c.allow, c.deny)
		for addr := range strings.FieldsSeq(c.passes) {
			check.Equal(t, c.name+": the refusal of "+addr, p.Check(netip.MustParseAddr(addr)), nil)
		}
		for addr := range strings.FieldsSeq(c.refused) {
			if err := p.Check(netip.MustParseAddr(addr)); !errors.Is(err, ErrRefused) {
				t.Errorf("%s: %s got %v, want a refusal", c.name, addr, err)
			}
		}
	}
}

func TestABadRangeIsNamedWithItsList(t *testing.T) {
	for _, text := range []string{"shop.example", "10.0.0.0/33", "10.0.0", "fe80::%eth0/10"} {
		_, err := Configured(nil, []string{text})
		check.ErrorContains(t, err, `deny list: "`+text)
	}
}

func FuzzConfigured(f *testing.F) {
	for _, seed := range []string{"10.0.0.0/8, ::1", "::ffff:10.0.0.0/104", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		p, err := Configured([]string{list}, []string{list, "none"})
		if err != nil {
			return
		}
		for _, r := range p.deny {
			if err := p.Check(netip.AddrFrom16(r.Addr().As16())); !errors.Is(err, ErrRefused) {
				t.Fatalf("%q does not deny the start of %s", list, r)
			}
		}
	})
}
