// Package logging makes the process's logger.
package logging

import (
	"bytes"
	"io"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/attache-mcp/attache/internal/detect"
	"github.com/attache-mcp/attache/internal/health"
	"github.com/attache-mcp/attache/internal/secret"
)

// Log is a logger that keeps the loaded files' secrets out of every line, whoever writes it, along
// with anything shaped like a credential, as an upstream's error may hold.
type Log struct {
	*zap.Logger

	out  *output
	json bool

	mu      sync.Mutex
	secrets []*secret.Set
}

// New returns a log that writes JSON lines to out, or text for a person to read.
func New(out io.Writer, level zapcore.Level, json bool) *Log {
	settings := zap.NewProductionEncoderConfig()
	settings.EncodeTime, settings.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(settings)
	if json {
		encoder = zapcore.NewJSONEncoder(settings)
	}
	log := &Log{out: newOutput(out), json: json}
	log.Logger = zap.New(zapcore.NewCore(encoder, zapcore.AddSync(log), level))
	return log
}

// Hide replaces the sets of secrets to hide.
func (l *Log) Hide(secrets ...*secret.Set) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.secrets = secrets
}

// Redact hides in text what the log would.
func (l *Log) Redact(text string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, secrets := range l.secrets {
		text = secrets.Hide(text)
	}
	return detect.Secrets.Redact(text, new(detect.Found))
}

// Write writes one encoded entry.
func (l *Log) Write(entry []byte) (int, error) {
	l.out.write(l.hide(entry))
	return len(entry), nil
}

// ReportTo has a registry show when entries are lost.
func (l *Log) ReportTo(registry *health.Registry) {
	l.out.part.Store(registry.AddQuiet(health.Log, "stderr"))
}

// hide returns a copy of an entry without its secrets.
func (l *Log) hide(entry []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	hidden := bytes.Clone(entry)
	for _, secrets := range l.secrets {
		if l.json {
			hidden = secrets.HideJSON(hidden)
		} else {
			hidden = []byte(secrets.Hide(string(hidden)))
		}
	}
	if l.json {
		hidden = detect.Secrets.RedactJSON(hidden, new(detect.Found))
	} else {
		hidden = []byte(detect.Secrets.Redact(string(hidden), new(detect.Found)))
	}
	return hidden
}
