// Package timestamp reads a time from text, in the spellings that logs, databases
// and spreadsheets use.
package timestamp

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

var (
	errShape     = errors.New("write it like 2024-01-31T12:00:00Z")
	errOrder     = errors.New("the day and the month could be either way round; write it like 2024-01-31")
	errShortYear = errors.New("the year needs four digits, as in 2024-01-31")
	errZone      = errors.New("a zone's name can mean several offsets; write one like +01:00")
	errRange     = errors.New("there is no such date or time of day")
)

// Parse reads a date, and perhaps a time of day and a zone, and returns the instant
// in UTC. Text with no zone is in UTC. It allocates nothing unless it fails.
//
//	2015-05-17T10:05:03.25+02:00    2015-05-17 10:05:03,250    2015/5/17    20150517T100503Z
//	17/May/2015:10:05:03 +0000      Sun, 17 May 2015 10:05:03 GMT           17.05.2015 10:05
//	May 17, 2015 10:05 AM           Sun May 17 10:05:03 UTC 2015            5/17/2015
//
// It never guesses: 01/02/2015, a year of two digits and a zone such as CST are
// errors that say why.
func Parse(text string) (time.Time, error) {
	p := parser{rest: strings.TrimSpace(text)}
	p.date()
	p.clock()
	p.zone()
	if p.yearLast {
		p.skip(" ")
		p.year = p.fullYear()
	}
	if p.rest != "" {
		p.fail(errShape)
	}
	t := time.Date(p.year, time.Month(p.month), p.day, p.hour, p.minute, 0, p.nanos, time.UTC)
	if p.month < 1 || p.month > 12 || p.hour > 23 || p.minute > 59 || p.second > 60 || p.day < 1 || p.day > 28 && t.Day() != p.day {
		p.fail(errRange)
	}
	if p.err != nil {
		return time.Time{}, fmt.Errorf("cannot read %.60q as a time: %w", text, p.err)
	}
	return t.Add(time.Duration(p.second-p.offset) * time.Second), nil
}

// A parser consumes rest, and keeps its first error.
type parser struct {
	rest string
	err  error

	year, month, day, hour, minute, second, nanos int
	// offset is in seconds east of UTC.
	offset int
	// yearLast means that the year follows the time, as date(1) prints it.
	yearLast bool
}

func (p *parser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *parser) date() {
	word := p.word()
	if named(word, weekdays) > 0 {
		p.skip(", ")
		word = p.word()
	}
	if word != "" {
		p.monthFirst(word)
		return
	}
	first, digits := p.number()
	switch digits {
	case 8:
		p.year, p.month, p.day = first/10000, first/100%100, first%100
	case 4:
		p.year = first
		p.expect("-/.")
		p.month = p.small()
		p.expect("-/.")
		p.day = p.small()
	case 1, 2:
		p.dayFirst(first)
	default:
		p.fail(errShape)
	}
}

func (p *parser) monthFirst(month string) {
	p.setMonth(month)
	p.skip("-. ")
	p.day = p.small()
	p.ordinal()
	p.skip("-, ")
	if p.yearLast = len(p.rest) > 2 && p.rest[2] == ':'; !p.yearLast {
		p.year = p.fullYear()
	}
}

// dayFirst reads the rest of a date that starts with a day or, in the American order, a month.
func (p *parser) dayFirst(first int) {
	p.ordinal()
	separator := p.expect("-/. ")
	p.skip(" ")
	if word := p.word(); word != "" {
		p.day = first
		p.setMonth(word)
		p.skip("-/., ")
		p.year = p.fullYear()
		return
	}
	second := p.small()
	p.expect("-/.")
	p.day, p.month, p.year = first, second, p.fullYear()
	switch {
	case second > 12:
		p.day, p.month = second, first
	case first <= 12 && first != second && separator != '.': // Dots always have the day first.
		p.fail(errOrder)
	}
}

func (p *parser) ordinal() {
	if len(p.rest) > 2 && (p.rest[:2] == "st" || p.rest[:2] == "nd" || p.rest[:2] == "rd" || p.rest[:2] == "th") {
		p.rest = p.rest[2:]
	}
}

func (p *parser) setMonth(word string) {
	if p.month = named(word, months); p.month == 0 {
		p.fail(errShape)
	}
}

func (p *parser) fullYear() int {
	year, digits := p.number()
	if digits == 2 {
		p.fail(errShortYear)
	} else if digits != 4 {
		p.fail(errShape)
	}
	return year
}

func (p *parser) clock() {
	if p.take("Tt:_") == 0 {
		if p.skip(", "); p.rest == "" || !isDigit(p.rest[0]) {
			return
		}
	}
	hour, digits := p.number()
	switch digits {
	case 6:
		p.hour, p.minute, p.second = hour/10000, hour/100%100, hour%100
		p.fraction()
	case 1, 2:
		p.hour = hour
		p.expect(":")
		if p.minute = p.small(); p.take(":") != 0 {
			p.second = p.small()
			p.fraction()
		}
	default:
		p.fail(errShape)
	}
	p.meridiem()
}

func (p *parser) fraction() {
	if p.take(".,") == 0 {
		return
	}
	if p.rest == "" || !isDigit(p.rest[0]) {
		p.fail(errShape)
	}
	for unit := int(time.Second / 10); p.rest != "" && isDigit(p.rest[0]); unit /= 10 {
		p.nanos += int(p.rest[0]-'0') * unit
		p.rest = p.rest[1:]
	}
}

func (p *parser) meridiem() {
	p.skip(" ")
	before := p.rest
	p.rest = strings.TrimPrefix(p.rest, "\u202f") // The narrow space of ICU's formats.
	word := p.word()
	afternoon := strings.EqualFold(word, "pm")
	if !afternoon && !strings.EqualFold(word, "am") {
		p.rest = before
		return
	}
	if p.hour > 12 {
		p.fail(errRange)
	}
	if p.hour %= 12; afternoon {
		p.hour += 12
	}
}

func (p *parser) zone() {
	p.skip(" ")
	if word := p.word(); word != "" && word != "Z" && word != "z" && word != "UTC" && word != "GMT" {
		p.fail(errZone)
	}
	sign := p.take("+-")
	if sign == 0 {
		return
	}
	hours, digits := p.number()
	minutes := 0
	switch {
	case digits == 4:
		hours, minutes = hours/100, hours%100
	case digits == 0 || digits > 2:
		p.fail(errShape)
	case p.take(":") != 0:
		minutes = p.small()
	}
	if hours > 23 || minutes > 59 {
		p.fail(errRange)
	}
	if p.offset = hours*3600 + minutes*60; sign == '-' {
		p.offset = -p.offset
	}
	p.skip(" ")
	p.word() // After an offset, a name adds nothing.
}

var (
	weekdays = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
	months   = strings.Fields("january february march april may june july august september october november december")
)

// named returns which of names, from 1, word is or abbreviates, or 0.
func named(word string, names []string) int {
	if len(word) < 3 {
		return 0
	}
	for i, name := range names {
		if len(word) <= len(name) && strings.EqualFold(word, name[:len(word)]) {
			return i + 1
		}
	}
	return 0
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// number consumes up to nine digits.
func (p *parser) number() (n, digits int) {
	for ; digits < min(len(p.rest), 9) && isDigit(p.rest[digits]); digits++ {
		n = n*10 + int(p.rest[digits]-'0')
	}
	p.rest = p.rest[digits:]
	return n, digits
}

// small consumes a number of one or two digits.
func (p *parser) small() int {
	n, digits := p.number()
	if digits == 0 || digits > 2 {
		p.fail(errShape)
	}
	return n
}

func (p *parser) word() (word string) {
	n := 0
	for n < len(p.rest) && (p.rest[n]|0x20)-'a' <= 'z'-'a' {
		n++
	}
	word, p.rest = p.rest[:n], p.rest[n:]
	return word
}

// take consumes and returns the next byte if it is in set, and returns 0 if not.
func (p *parser) take(set string) byte {
	for i := range len(set) {
		if p.rest != "" && p.rest[0] == set[i] {
			p.rest = p.rest[1:]
			return set[i]
		}
	}
	return 0
}

func (p *parser) expect(set string) byte {
	c := p.take(set)
	if c == 0 {
		p.fail(errShape)
	}
	return c
}

func (p *parser) skip(set string) {
	for p.take(set) != 0 {
		continue
	}
}
