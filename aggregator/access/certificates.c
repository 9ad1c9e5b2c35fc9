#include "aggregator/access/certificates.h"

#include "aggregator/access/generated.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* A certificate that lives for days is renewed later than that, so a fifth of its life counts too. */
#define WARNING_TIME (14 * FS_DAY)
#define PEM_MAX (256 * FS_KIB)

/* The operator's files as they were read. */
struct pair {
	struct fs_buffer chain, key;
	struct fs_certificate_facts facts;
};

struct fs_certificates {
	const struct fs_certificate_settings *settings;
	int dir;
	struct fs_tls_server *server;
	pthread_mutex_t mutex; /* for changing `generated`, and for other threads to read it */
	struct fs_generated generated;
	struct pair presented;
	char complaint[FS_ERROR_TEXT_MAX]; /* the last that was logged */
	int64_t next_warning;
};

static void fs_cleanup_pair(struct pair *pair)
{
	fs_buffer_fini(&pair->chain);
	fs_buffer_fini(&pair->key);
}

static struct fs_certificate text_of(const struct pair *pair)
{
	return (struct fs_certificate){ fs_buffer_text(&pair->chain), fs_buffer_text(&pair->key) };
}

static struct fs_error *read_pair(const struct fs_certificate_settings *settings, struct pair *out)
{
	struct fs_error *error = fs_file_read_text(settings->chain, PEM_MAX, &out->chain)
					 ?: fs_file_read_text(settings->key, PEM_MAX, &out->key);
	return error ? fs_error_remedy(error, "let the aggregator's user read --tls-cert and --tls-key")
		     : NULL;
}

static struct fs_error *examine(const struct fs_certificate_settings *settings, struct pair *pair)
{
	struct fs_certificate text = text_of(pair);
	struct fs_error *error = fs_certificate_examine(&text, &pair->facts);
	return error ? fs_error_wrap(error, "%s with %s", settings->chain, settings->key) : NULL;
}

struct fs_error *fs_certificate_settings_check(const struct fs_certificate_settings *settings)
{
	if (!settings->chain != !settings->key)
		return fs_error_remedy(fs_error_new(FS_USAGE, "--tls-cert and --tls-key go together"),
				       "give both, or neither for the generated authority alone");
	FS_AUTO(pair) struct pair pair = { 0 };
	return settings->chain ? read_pair(settings, &pair) ?: examine(settings, &pair) : NULL;
}

struct fs_error *fs_certificates_open(const struct fs_certificate_settings *settings, int dir,
				      struct fs_certificates **ret)
{
	FS_AUTO(certificates) struct fs_certificates *certificates = calloc(1, sizeof *certificates);
	FS_NEED(certificates);
	certificates->settings = settings;
	certificates->dir = dir;
	pthread_mutex_init(&certificates->mutex, NULL);
	FS_TRY(fs_generated_load(dir, true, &certificates->generated));
	*ret = fs_take(certificates);
	return NULL;
}

const struct fs_certificate *fs_certificates_generated(const struct fs_certificates *certificates)
{
	return &certificates->generated.server;
}

static struct fs_error *check_dates(const char *path, const struct fs_certificate_facts *facts, int64_t now)
{
	char time[FS_TIME_TEXT_MAX];
	if (now > facts->valid_until)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s expired at %s", path,
						    fs_format_time(facts->valid_until, time)),
				       "renew it");
	if (now < facts->valid_from)
		return fs_error_remedy(fs_error_new(FS_MALFORMED, "%s is not valid before %s", path,
						    fs_format_time(facts->valid_from, time)),
				       "wait until then, or set this host's clock");
	return NULL;
}

/* The first is taken whatever its dates: those who trust the generated authority must still be served. */
static struct fs_error *take_up(struct fs_certificates *certificates, int64_t now)
{
	const struct fs_certificate_settings *settings = certificates->settings;
	FS_AUTO(pair) struct pair fresh = { 0 };
	FS_TRY(read_pair(settings, &fresh));
	struct fs_certificate text = text_of(&fresh), old = text_of(&certificates->presented);
	bool is_first = !certificates->presented.chain.size;
	if (!is_first && fs_equal(text.certificate, old.certificate) && fs_equal(text.key, old.key))
		return NULL;
	FS_TRY(examine(settings, &fresh));
	FS_TRY(is_first ? NULL : check_dates(settings->chain, &fresh.facts, now));
	FS_TRY(fs_tls_server_set_operators(certificates->server, &text));

	char time[FS_TIME_TEXT_MAX];
	fs_log(FS_LOG_INFO, "certificate_loaded", "%s, valid until %s", settings->chain,
	       fs_format_time(fresh.facts.valid_until, time));
	if (fresh.facts.has_generated_name)
		fs_log(FS_LOG_WARNING, "authority_hidden",
		       "%s has the name " FS_TLS_SERVER_NAME ", so every caller needs --tls-ca",
		       settings->chain);
	fs_cleanup_pair(&certificates->presented);
	certificates->presented = fresh;
	fresh = (struct pair){ 0 };
	certificates->next_warning = 0;
	return NULL;
}

/* Daily, and at the moment of expiry. */
static void warn(struct fs_certificates *certificates, int64_t now)
{
	const struct fs_certificate_facts *facts = &certificates->presented.facts;
	const char *path = certificates->settings->chain;
	char left[FS_TIME_TEXT_MAX];
	if (now < certificates->next_warning)
		return;
	if (fs_log_failure(FS_LOG_ERROR, "certificate_invalid", check_dates(path, facts, now))) {
		certificates->next_warning = now + FS_DAY;
	} else if (facts->valid_until - now <
		   FS_MIN(WARNING_TIME, (facts->valid_until - facts->valid_from) / 5)) {
		fs_log(FS_LOG_WARNING, "certificate_expiring", "%s expires in %s; fix: renew it", path,
		       fs_format_duration(facts->valid_until - now, left));
		certificates->next_warning = FS_MIN(now + FS_DAY, facts->valid_until + 1);
	}
}

struct fs_error *fs_certificates_attach(struct fs_certificates *certificates, struct fs_tls_server *server)
{
	certificates->server = server;
	if (!certificates->settings->chain)
		return NULL;
	FS_TRY(take_up(certificates, fs_clock_wall()));
	warn(certificates, fs_clock_wall());
	return NULL;
}

void fs_certificates_check(struct fs_certificates *certificates, int64_t now)
{
	if (!certificates->settings->chain)
		return;
	FS_AUTO(error) struct fs_error *error = take_up(certificates, now);
	char text[FS_ERROR_TEXT_MAX] = "";
	if (error && !fs_equal(fs_error_format(error, text), certificates->complaint))
		fs_log(FS_LOG_ERROR, "certificate_refused", "the old certificate stays: %s", text);
	memcpy(certificates->complaint, text, sizeof text);
	warn(certificates, now);
}

struct fs_error *fs_certificates_renew_authority(struct fs_certificates *certificates)
{
	FS_AUTO(generated) struct fs_generated fresh = { 0 };
	FS_TRY(fs_generated_load(certificates->dir, false, &fresh));
	struct fs_generated old = certificates->generated;
	if (fs_equal(fresh.authorities, old.authorities))
		return NULL;
	FS_TRY(fs_tls_server_set_generated(certificates->server, &fresh.server));
	fs_log(FS_LOG_INFO, "authority_loaded", "%s",
	       fresh.has_previous
		       ? "give everybody the new token files, and then delete " FS_PREVIOUS_AUTHORITY_FILE
		       : "callers now need the certificate of " FS_AUTHORITY_FILE);
	FS_LOCK(&certificates->mutex);
	certificates->generated = fresh;
	fresh = old;
	return NULL;
}

const char *fs_certificates_authority(struct fs_certificates *certificates, struct fs_arena *arena)
{
	FS_LOCK(&certificates->mutex);
	return fs_arena_strdup(arena, certificates->generated.authorities);
}

void fs_certificates_close(struct fs_certificates *certificates)
{
	if (!certificates)
		return;
	fs_cleanup_generated(&certificates->generated);
	fs_cleanup_pair(&certificates->presented);
	free(certificates);
}
