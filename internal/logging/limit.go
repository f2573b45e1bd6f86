package logging

import (
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Limit returns a log that takes only so many entries with one message in a second. zap's sampler does
// the same with a table of half a megabyte, which is too much to have one for each upstream.
func Limit(log *zap.Logger, perSecond int) *zap.Logger {
	counts := &counts{limit: perSecond, byMessage: map[string]int{}}
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return limited{core, counts} }))
}

type limited struct {
	zapcore.Core
	counts *counts
}

type counts struct {
	limit int

	mu        sync.Mutex
	second    int64
	byMessage map[string]int
}

func (l limited) With(fields []zapcore.Field) zapcore.Core {
	return limited{l.Core.With(fields), l.counts}
}

func (l limited) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !l.counts.allow(entry) {
		return checked
	}
	return l.Core.Check(entry, checked)
}

func (c *counts) allow(entry zapcore.Entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if second := entry.Time.Unix(); second != c.second {
		c.second = second
		clear(c.byMessage)
	}
	c.byMessage[entry.Message]++
	return c.byMessage[entry.Message] <= c.limit
}
