package main

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/duetime/duetime/app/request"
	"github.com/duetime/duetime/cmd/duetime/internal/holidays"
)

type calendarCommands struct {
	remoteFlags

	Put    calendarPut   `cmd:"" aliases:"add" help:"Create a calendar, or replace all of it under its pending tasks."`
	Get    getCommand    `cmd:"" help:"Show a calendar, and when it next opens and closes."`
	List   listCommand   `cmd:"" help:"List the calendars."`
	Delete deleteCommand `cmd:"" help:"Delete a calendar that nothing uses."`
}

func (calendarCommands) Help() string { return calendarPut{}.Help() }

type calendarPut struct {
	itemName
	Timezone string   `env:"DUETIME_TIMEZONE" placeholder:"ZONE" help:"IANA zone of its days and hours."`
	Weekdays []string `placeholder:"mon-fri" help:"The open days of the week, or none. Default: all."`
	Hours    string   `placeholder:"08:00-22:00" help:"The open spans of an open day, with commas. Default: all day."`
	Closed   []string `placeholder:"DATE" help:"Holidays, as 2027-01-01, 2027-02-06..2027-02-12 or '*-12-25'."`
	Open     []string `placeholder:"DATE" help:"Dates that are open whatever their weekday."`
	ICS      []string `name:"ics" aliases:"ical,file" sep:"none" placeholder:"FILE" help:"An iCalendar file of more such dates, or - for standard input. May be repeated."`
}

func (calendarPut) Help() string {
	return examples("duetime calendar put daytime --timezone Asia/Shanghai --hours 08:00-22:00",
		"duetime calendar put workdays --timezone Asia/Shanghai --weekdays mon-fri --ics holidays.ics",
		"duetime task add order:A1:confirm --url https://shop.example/confirm --calendar workdays --working-days 7")
}

func (c calendarPut) Run(ctx context.Context, r *remote) error {
	body := request.Calendar{Timezone: c.Timezone, Weekdays: c.Weekdays, Hours: c.Hours, Closed: c.Closed, Open: c.Open}
	if slices.Equal(c.Weekdays, []string{"none"}) {
		body.Weekdays = []string{}
	}
	zone, err := zoneFlag(c.Timezone)
	if err != nil {
		return err
	}
	for _, name := range c.ICS {
		days, err := readHolidays(name, zone)
		for _, note := range days.Notes {
			notef("%s: %s", name, note)
		}
		if err != nil {
			return usagef("%s: %w", name, err)
		}
		body.Closed, body.Open = append(body.Closed, days.Closed...), append(body.Open, days.Open...)
	}
	if c.Weekdays == nil && len(body.Open) > 0 && len(c.ICS) > 0 {
		notef("There are make-up working days, but every day of the week is open. To close weekends, give --weekdays mon-fri.")
	}
	return r.show(ctx, http.MethodPut, r.item(c.Name), encode(body))
}

func readHolidays(name string, zone *time.Location) (holidays.Days, error) {
	file, err := openInput(name)
	if err != nil {
		return holidays.Days{}, err
	}
	defer file.Close()
	return holidays.Read(file, zone, time.Now())
}
