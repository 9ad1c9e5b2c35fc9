/* What people type, and the texts that the kernel gives. */
#include "common/base/config.h"
#include "agent/capture/kernel_log.h"
#include "agent/core/pattern.h"
#include "agent/discover/cgroup.h"
#include "agent/discover/container.h"
#include "agent/discover/placement.h"
#include "agent/memory/limits.h"
#include "agent/redact/redactor.h"
#include "agent/settings.h"
#include "agent/symbols/kallsyms.h"
#include "common/base/moment.h"
#include "proto/labels.h"
#include "proto/rpc/address.h"
#include "proto/rpc/credentials.h"
#include "tests/fuzz/config_aggregator.h"

// NOLINTBEGIN(clang-diagnostic-reserved-*): the linker's --wrap sets these names
__typeof__(fs_file_read_text) __real_fs_file_read_text, __wrap_fs_file_read_text;

/* An input may name any path. Only the files of this process's own directory are read. */
struct fs_error *__wrap_fs_file_read_text(const char *path, size_t max, struct fs_buffer *out)
{
	const char *own = fs_arena_printf(&fuzz_arena, "%s/%s", fuzz_directory(), fs_path_name(path));
	return __real_fs_file_read_text(own, max, out);
}
// NOLINTEND(clang-diagnostic-reserved-*)

#define TOKEN "fsa_0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef\n"

static void load_settings(bool is_agent, int count, char **words)
{
	fuzz_file("token", TOKEN, strlen(TOKEN));
	if (is_agent) {
		struct fs_agent_settings settings = { 0 };
		fs_failed(fs_agent_settings_load(&settings, count, words));
		fs_agent_settings_fini(&settings);
	} else {
		fuzz_load_aggregator_settings(count, words);
	}
}

/* One word on each line, of which the first is the program's name. */
static void run_arguments(const uint8_t *data, size_t size)
{
	FS_AUTO(free) char *text = fuzz_text(data, size);
	char *words[64] = { 0 };
	int count = 0;
	for (char *rest = text; rest && count < (int)FS_COUNT(words) - 1;)
		words[count++] = fs_arena_strdup(&fuzz_arena, strsep(&rest, "\n"));
	fuzz_file("conf", "", 0);
	load_settings(size && data[0] == 'a', count, words);
}

static void run_config(const uint8_t *data, size_t size)
{
	fuzz_file("conf", data, size);
	load_settings(true, 3, (char *[]){ "agent", "--config", "conf", NULL });
	load_settings(false, 3, (char *[]){ "aggregator", "--config", "conf", NULL });
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	if (!fs_failed(fs_file_read_text("conf", FS_MIB, &text)))
		fs_failed(fs_config_set(&text, "server", "tcp://127.0.0.1:1"));
}

static const char *example_of(const struct fs_option *option)
{
	const char *kind = option->arg ?: "";
	return option->preset			  ? option->preset
	       : option->type == FS_TYPE_FLAG	  ? "true"
	       : option->type == FS_TYPE_DURATION ? "1h"
	       : strstr(option->name, "alert")	  ? "http://127.0.0.1:1/x service=a*,b"
	       : strstr(kind, "URL")		  ? "tcp://127.0.0.1:1"
	       : strchr(kind, '=')		  ? "a=b"
						  : "12";
}

/* One seed for each option that the daemons have. */
static void sow_options(const char *agent, const char *aggregator, const char *before, const char *between)
{
	const struct fs_manual *manuals[] = { &fs_agent_manual, fuzz_aggregator_manual };
	for (size_t i = 0; i < FS_COUNT(manuals); i++) {
		struct fs_options options = { 0 };
		fs_manual_options(manuals[i], FS_MANUAL_TABLES_MAX, &options);
		for (const struct fs_option **row = options.rows; *row; row++)
			FUZZ_SEED_TEXTS(fs_arena_printf(&fuzz_arena, "%s\n%s%s%s%s", i ? aggregator : agent,
							before, (*row)->name, between, example_of(*row)));
	}
}

static void sow_arguments(void)
{
	sow_options("a\n--server\ntcp://127.0.0.1:1\n--token-file=token\n--match\nx", "g", "--", "=");
	FUZZ_SEED_TEXTS("a\n-v\n--token-file\ntoken\n--\nsleep\n1", "g\n-h", "a\n--config\nconf\n--pid\n1,2");
}

static void sow_config(void)
{
	sow_options("# a comment\nserver = tcp://127.0.0.1:1\ntoken-file = token\nmatch = \"x y\"", "; one\r",
		    "", " = ");
	fuzz_seed("\xff\xfeh\0z\0=\0\x31\0\n\0\x3d\xd8\x00\xde", 16);
	FUZZ_SEED_TEXTS("\xef\xbb\xbf[agent]\nHZ: 5 # five\n");
}

static void run_token_file(const uint8_t *data, size_t size)
{
	struct fs_credentials credentials;
	if (fs_failed(fs_credentials_load(&fuzz_arena, fuzz_file("other", data, size), &credentials)))
		return;
	fs_token_digest(credentials.token);
	fs_failed(fs_credentials_check(&credentials, "tls+tcp://127.0.0.1:1"));
}

static void sow_token_file(void)
{
	FUZZ_SEED_TEXTS(TOKEN, TOKEN "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n");
	fuzz_seed_files("live/*.token");
}

static void run_value(const uint8_t *data, size_t size)
{
	FS_AUTO(free) char *text = fuzz_text(data, size);
	char shown[FS_LOCAL_TIME_TEXT_MAX];
	int64_t duration;
	uint64_t number;
	Fs__Label **labels;
	if (!fs_failed(fs_parse_duration(text, &duration))) {
		fuzz_require(duration >= 0 && duration <= FS_SPAN_MAX);
		fs_format_duration(duration, shown);
	}
	fs_failed(fs_parse_size(text, &number));
	fs_parse_uint(text, &number);
	fs_failed(fs_name_check(text));
	if (!fs_failed(fs_label_check(text)))
		fuzz_ok(fs_labels_parse(&fuzz_arena, (const char *[]){ text, "a=b" }, 2, &labels, &number));
	if (!fs_failed(fs_address_check(text)))
		fs_failed(fs_address_require_private(text));

	FS_AUTO(buffer) struct fs_buffer escaped = { 0 };
	fuzz_require(fs_text_is_clean(fs_text_clean(&fuzz_arena, text, 32), 32));
	fs_text_escape(&escaped, text);
	fuzz_require(!strpbrk(fs_buffer_text(&escaped), "\033\r\n"));
	fuzz_require(fs_text_fit(fs_buffer_text(&escaped), fs_text_width(fs_buffer_text(&escaped)) / 2) <=
		     escaped.size);
	fs_text_slip(text, "crashes");
}

static void sow_value(void)
{
	FUZZ_SEED_TEXTS("1h30m", "1.5s", "2 hours", "256MB", "1 GiB", "zone=eu", "tls+tcp://[::1]:7",
			"ipc:///run/x", "tcp://localhost:80", "\xe2\x80\xae\xe6\x97\xa5\xe2\x80\xac\033[0m");
}

/* The two ends of a range, on a line each. */
static void run_times(const uint8_t *data, size_t size)
{
	FS_AUTO(free) char *text = fuzz_text(data, size);
	char *until = text, shown[FS_LOCAL_TIME_TEXT_MAX];
	const char *since = fs_arena_strdup(&fuzz_arena, strsep(&until, "\n"));
	struct fs_moment range[2];
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	fs_failed(fs_moment_check(since));
	if (fs_failed(fs_parse_range(since, until, 1774746000 * FS_SECOND, range)))
		return;
	fs_format_local_time(range[0].value, shown);
	fs_format_time(range[1].value, shown);
}

static void sow_times(void)
{
	FUZZ_SEED_TEXTS("1h\nnow", "2 hours ago", "14:05\n15:00:30",
			"2026-03-29 02:30\n2026-10-25T02:30:00.5+01:00", "yesterday 9:00\ntoday",
			"@1774746000\n1774746000000", "2026-03-01T14:05:00Z", "3pm UTC");
}

/* A pattern, and then the kernel's arguments, on a line each. */
static void run_core_pattern(const uint8_t *data, size_t size)
{
	FS_AUTO(free) char *text = fuzz_text(data, size);
	FS_AUTO(buffer) struct fs_buffer ours = { 0 }, file = { 0 };
	char *words[32] = { 0 }, *rest = text;
	for (size_t i = 0; rest && i < FS_COUNT(words) - 1; i++)
		words[i] = fs_arena_strdup(&fuzz_arena, strsep(&rest, "\n"));
	if (!fs_failed(fs_pattern_compose("/usr/bin/fleetstack-agent", words[0], &ours)))
		fuzz_require(ours.size <= FS_PATTERN_MAX && fs_pattern_is_ours(fs_buffer_text(&ours)));
	fs_pattern_is_ours(words[0]);
	struct fs_specifiers specifiers = fs_specifiers_parse(words + 1);
	fs_specifier_number(&specifiers, 'P');
	if (*words[0] == '|')
		fs_failed(fs_pattern_expand_command(&fuzz_arena, words[0], &specifiers,
						    &(struct fs_strings){ 0 }));
	else
		fs_pattern_expand_file(words[0], &specifiers, true, &file);
}

static void sow_core_pattern(void)
{
	FUZZ_SEED_TEXTS("core\nP=12\np=1\ns=11", "/var/crash/%e.%p.%%.%h\ne=a/b\np=7\nh=..",
			"|/lib/systemd/systemd-coredump %P %u %g %s %t 9223372036854775808 %h\nP=1\nu=0\nt=5",
			"|/usr/bin/fleetstack-agent core P=%P");
}

static void run_proc(const uint8_t *data, size_t size)
{
	FS_AUTO(buffer) struct fs_buffer text = { 0 };
	fs_buffer_append(&text, data, size);
	struct fs_proc_stat stat;
	struct fs_oom_kill kill;
	struct fs_limits limits = { 0 };
	fs_failed(fs_proc_stat_at(AT_FDCWD, fuzz_file("stat", data, size), &stat));
	fs_proc_status_field(&text, "NSpid", 10);
	fs_proc_auxv_entry(&text, 23);
	fuzz_require(fs_text_is_clean(fs_cgroup_parse(fs_buffer_text(&text)).unit, FS_NAME_MAX));
	fs_cgroup_holds("system.slice", (const char *)data, size);
	fs_kernel_log_parse(fs_arena_copy(&fuzz_arena, data, size), &kill);
	fs_limits_set_mounts(&limits, fs_arena_copy(&fuzz_arena, data, size));
	fs_limits_fini(&limits);
	struct fs_proc_mapping mapping;
	for (char *rest = fs_arena_copy(&fuzz_arena, data, size); fs_proc_next_mapping(&rest, &mapping);)
		fs_proc_trim_deleted((char *)fs_arena_strdup(&fuzz_arena, mapping.path));
}

static void sow_proc(void)
{
	FUZZ_SEED_TEXTS(
		"7 (a) b) S 1 7 7 0 -1 4194304 9 0 0 0 3 4 0 0 20 0 2 0 555 4096 20 99 1 2 3 0 0 0 0 0 0 0 0 "
		"0 17 1 0 "
		"0 0 0 0 4 5 6 7 8 9 10 0\n",
		"Name:\tx\nNSpid:\t40\t1\n", "5:memory:/a\n0::/system.slice/web\\x2dapp@1.service\n",
		"0::/kubepods/"
		"cri-containerd-0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef.scope\n",
		"3,812,5,-;Memory cgroup out of memory: Killed process 42 (php) total-vm:1kB, anon-rss:2kB\n",
		"30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n31 24 0:27 /a\\040b /m rw - cgroup x "
		"rw,memory\n",
		"5000-6000 r-xp 00001000 fd:01 77   /usr/bin/a b (deleted)\n7000-8000 rw-p 00000000 00:00 "
		"0\n");
	fuzz_seed_files("live/proc/*");
}

static void run_kallsyms(const uint8_t *data, size_t size)
{
	FILE *text = fdopen(fuzz_descriptor(data, size), "r");
	FS_AUTO(kallsyms) struct fs_kallsyms *symbols = NULL;
	bool is_loaded = !fs_failed(fs_kallsyms_load(text, fuzz_directory(), &symbols));
	fclose(text);
	struct fs_kernel_symbol symbol;
	char name[FS_KERNEL_NAME_MAX];
	for (uint64_t address = 0xffffffff81000000; is_loaded && address < 0xffffffff81000100; address += 24)
		if (fs_kallsyms_find(symbols, address, &symbol))
			fs_kallsyms_name(symbols, &symbol, name);
}

static void sow_kallsyms(void)
{
	FUZZ_SEED_TEXTS(
		"ffffffff81000000 T _stext\nffffffff81000020 t read.cold\nffffffff81000040 T _etext\n"
		"ffffffff81000060 t poll\t[nic]\nffffffff81000080 d x\t[nic]\nffffffff810000a0 t p\t[bpf]\n");
}

/* What a process says of itself: its variables, the names of its pod and image, and its last words. */
static void run_own_words(const uint8_t *data, size_t size)
{
	static struct fs_arena lasting;
	static const struct fs_redactor *redactor;
	if (!redactor)
		fuzz_ok(fs_redactor_new(&lasting, &(struct fs_strings){ 0 }, &redactor));
	FS_AUTO(free) char *text = fuzz_text(data, size);
	fs_redact(redactor, &fuzz_arena, fs_text_clean(&fuzz_arena, text, FS_KIB), size % 2);
	char name[FS_NAME_MAX + 1];
	fs_pod_workload(fs_text_clean(&fuzz_arena, text, FS_NAME_MAX), name);
	fs_image_release(fs_text_clean(&fuzz_arena, text, FS_NAME_MAX), name);

	FS_AUTO(buffer) struct fs_buffer variables = { 0 };
	struct fs_placement placement;
	for (char *rest = text, *line; (line = fs_text_next_line(&rest));)
		if (strchr(line, '='))
			fs_buffer_printf(&variables, "FLEETSTACK_LABEL_%s%c", line, '\0');
	fs_placement_parse("0::/system.slice/shop.service\n", &variables, &placement);
	fuzz_require(!placement.labels.texts[FS_LABEL_BYTES_MAX]);
}

static void sow_own_words(void)
{
	FUZZ_SEED_TEXTS("ZONE=eu\nTEAM_NAME=shop", "shop-7d4b9c8f6d-x2x4z", "backup-28399680-abcde",
			"example.org:5000/shop:1.4@sha256:0123456789abcdef0123456789abcdef",
			"postgres://shop:secret@db/x failed; Authorization: Bearer abc.def");
}

const struct fuzz_parser fuzz_parsers[] = {
	{ 'a', "arguments", run_arguments, sow_arguments, FUZZ_BYTES },
	{ 'c', "config", run_config, sow_config, FUZZ_BYTES },
	{ 'k', "token-file", run_token_file, sow_token_file, FUZZ_BYTES },
	{ 'v', "value", run_value, sow_value, FUZZ_BYTES },
	{ 't', "times", run_times, sow_times, FUZZ_BYTES },
	{ 'o', "core-pattern", run_core_pattern, sow_core_pattern, FUZZ_BYTES },
	{ 'p', "proc", run_proc, sow_proc, FUZZ_BYTES },
	{ 's', "kallsyms", run_kallsyms, sow_kallsyms, FUZZ_BYTES },
	{ 'w', "own-words", run_own_words, sow_own_words, FUZZ_BYTES },
	{ 0 },
};
