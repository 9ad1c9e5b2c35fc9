#include "common/base/config.h"
#include "tests/unit/support.h"

struct settings {
	const char *name;
	struct fs_strings labels;
	uint64_t hz;
	unsigned mode;
	bool quiet, help;
};

static const struct fs_option table[] = {
	{ .name = "host-name", .arg = "NAME", FS_OPTION_TEXT(struct settings, name) },
	{ .name = "label", .arg = "TEXT", FS_OPTION_LIST(struct settings, labels) },
	{ .name = "hz", .arg = "N", .preset = "19", FS_OPTION_UINT(struct settings, hz, 1, 100) },
	{ .name = "mode", .arg = "auto|off", FS_OPTION_CHOICE(struct settings, mode) },
	{ .name = "quiet", .letter = 'q', FS_OPTION_FLAG(struct settings, quiet) },
	{ .name = "help", .command_line_only = true, FS_OPTION_FLAG(struct settings, help) },
	{ 0 },
};

static struct settings settings;
static struct fs_options options;

static struct fs_error *parse(const char *line)
{
	static char *argv[16];
	int argc = 0;
	for (char *rest = fs_arena_printf(&arena, "program%s%s", *line ? " " : "", line); rest;)
		argv[argc++] = strsep(&rest, " ");
	argv[argc] = NULL;
	settings = (struct settings){ 0 };
	options = (struct fs_options){ .settings = &settings, .arena = &arena };
	fs_options_add(&options, table);
	return fs_options_parse(&options, argc, argv);
}

static struct fs_error *load(const char *arguments, const char *text)
{
	return parse(arguments) ?: fs_config_load(&options, scratch_file("config", text, strlen(text)));
}

TEST(options_words_and_a_command_are_told_apart)
{
	assert_ok(parse("one --label=a -q two --label b --mode OFF -- --hz 5"));
	assert_true(settings.quiet && settings.mode == 1 && settings.hz == 19 && settings.labels.count == 2);
	assert_string_equal(options.words.items[1], "two");
	assert_string_equal(options.after_dashes[0], "--hz");
}

TEST(a_bad_argument_is_named_with_its_remedy)
{
	assert_fails(parse("--host x"), FS_USAGE, "unknown option --host (did you mean --host-name?)");
	assert_fails(parse("--hz 101"), FS_USAGE, "--hz: 101 is out of range; fix: choose from 1 to 100");
	assert_fails(parse("--mode on"), FS_USAGE, "'on' is not one of auto|off");
	assert_fails(parse("--hz"), FS_USAGE, "--hz needs a value");
	assert_fails(parse("--quiet=no"), FS_USAGE, "--quiet takes no value");
	assert_fails(parse("--host-name="), FS_USAGE, "the value is empty");
}

TEST(a_config_file_reads_as_people_and_windows_write_it)
{
	const char *const same[] = {
		"host-name = web 1\nquiet = true\n",
		"\xef\xbb\xbfHost_Name=\"web 1\"\r\nQUIET = Yes\r\n",
		"# note\n\n  host-name:  'web 1'  ; why\n\tquiet = on # why",
		"host-name = web 1 \t\rquiet = 1\r",
	};
	for (size_t i = 0; i < FS_COUNT(same); i++) {
		assert_ok(load("", same[i]));
		assert_true(settings.quiet && fs_equal(settings.name, "web 1"));
	}
	const char utf16[] = "\xff\xfeh\0z\0=\0"
			     "7\0\r\0\n\0";
	assert_ok(fs_config_load(&options, scratch_file("wide", utf16, sizeof utf16 - 1)));
	assert_int_equal(settings.hz, 7);
}

TEST(a_value_keeps_what_only_looks_like_a_comment_and_gets_its_home)
{
	setenv("HOME", "/home/someone", 1);
	assert_ok(load("",
		       fs_arena_printf(&arena, "label = a#b;c\nlabel = \"x # y\"\nlabel = ~/z\nlabel = %s\n",
				       repeated("k=v", 900))));
	assert_string_equal(settings.labels.items[0], "a#b;c");
	assert_string_equal(settings.labels.items[1], "x # y");
	assert_string_equal(settings.labels.items[2], "/home/someone/z");
	assert_int_equal(strlen(settings.labels.items[3]), 2700);
}

TEST(an_argument_hides_its_key_which_is_still_checked)
{
	assert_ok(load("--hz 5 --label a", "hz = 50\nlabel = b\nhost-name = c"));
	assert_true(settings.hz == 5 && settings.labels.count == 1 && fs_equal(settings.name, "c"));
	assert_fails(load("--hz 5", "hz = many"), FS_USAGE, "config:1: hz: 'many' is not a whole number");
}

TEST(a_bad_line_is_named_by_its_number)
{
	assert_fails(load("", "\n\nlabl = a"), FS_USAGE,
		     "config:3: unknown key 'labl' (did you mean label?)");
	assert_fails(load("", "hz = 1\nhz = 2"), FS_USAGE, "config:2: 'hz' is already set on line 1");
	assert_fails(load("", "quiet\nhz = x"), FS_USAGE, "config:1: expected 'key = value'");
	assert_fails(load("", "label tcp://host"), FS_USAGE, "config:1: expected 'key = value'");
	assert_fails(load("", "label = \"a"), FS_USAGE, "quotes do not enclose");
	assert_fails(load("", "[main]\nhz = 1"), FS_USAGE, "unknown section [main]");
	assert_fails(load("", "help = true"), FS_USAGE, "works only on the command line");
	assert_fails(load("", fs_arena_printf(&arena, "\nlabel = %s", repeated("x", 9000))), FS_USAGE,
		     "config:2: the line is longer");
}

RUN_CASES(CASE(options_words_and_a_command_are_told_apart), CASE(a_bad_argument_is_named_with_its_remedy),
	  CASE(a_config_file_reads_as_people_and_windows_write_it),
	  CASE(a_value_keeps_what_only_looks_like_a_comment_and_gets_its_home),
	  CASE(an_argument_hides_its_key_which_is_still_checked), CASE(a_bad_line_is_named_by_its_number))
