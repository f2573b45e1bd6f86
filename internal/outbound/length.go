package outbound

// TrustedLength is how much is allocated on the word of a Content-Length, before any byte has
// arrived and been counted.
const TrustedLength = 256 << 10
