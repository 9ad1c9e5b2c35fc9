#include "proto/rpc/x509.h"

#include <arpa/inet.h>
#include <time.h>

#include "common/base/clock.h"

enum {
	NAMES_SHOWN = 4,
	NAME_SHOWN_MAX = 100,
	DNS_NAME = MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_DNS_NAME,
	IP_ADDRESS = MBEDTLS_ASN1_CONTEXT_SPECIFIC | MBEDTLS_X509_SAN_IP_ADDRESS,
};

int64_t fs_x509_time(const mbedtls_x509_time *time)
{
	int64_t seconds = timegm(&(struct tm){ .tm_year = time->year - 1900,
					       .tm_mon = time->mon - 1,
					       .tm_mday = time->day,
					       .tm_hour = time->hour,
					       .tm_min = time->min,
					       .tm_sec = time->sec });
	return FS_MIN(FS_MAX(seconds, 0), FS_SPAN_MAX / FS_SECOND) * FS_SECOND;
}

bool fs_x509_has_address(const mbedtls_x509_crt *certificate, const char *text)
{
	uint8_t address[16];
	size_t size = inet_pton(AF_INET, text, address) == 1	? 4
		      : inet_pton(AF_INET6, text, address) == 1 ? 16
								: 0;
	for (const mbedtls_x509_sequence *name = &certificate->subject_alt_names; size && name;
	     name = name->next)
		if (name->buf.tag == IP_ADDRESS && name->buf.len == size &&
		    memcmp(name->buf.p, address, size) == 0)
			return true;
	return false;
}

void fs_x509_put_subject(const mbedtls_x509_name *subject, struct fs_buffer *out)
{
	char text[NAME_SHOWN_MAX] = "";
	mbedtls_x509_dn_gets(text, sizeof text, subject); /* if it is too long, its start will do */
	fs_buffer_printf(out, "'%s'", text);
}

void fs_x509_put_names(const mbedtls_x509_crt *certificate, struct fs_buffer *out)
{
	size_t count = 0;
	for (const mbedtls_x509_sequence *name = &certificate->subject_alt_names; name; name = name->next) {
		const mbedtls_x509_buf *value = &name->buf;
		char address[INET6_ADDRSTRLEN];
		bool is_address = value->tag == IP_ADDRESS && (value->len == 4 || value->len == 16);
		if ((!is_address && value->tag != DNS_NAME) || ++count > NAMES_SHOWN)
			continue;
		fs_buffer_puts(out, count > 1 ? ", " : "");
		if (is_address)
			fs_buffer_puts(out, inet_ntop(value->len == 4 ? AF_INET : AF_INET6, value->p, address,
						      sizeof address));
		else
			fs_buffer_printf(out, "%.*s", (int)FS_MIN(value->len, NAME_SHOWN_MAX),
					 (const char *)value->p);
	}
	if (count > NAMES_SHOWN)
		fs_buffer_printf(out, " and %zu more", count - NAMES_SHOWN);
	if (!count)
		fs_x509_put_subject(&certificate->subject, out);
}
