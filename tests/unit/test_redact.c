#include "agent/redact/redactor.h"
#include "tests/unit/support.h"

static const char *redact(const char *rule, const char *text)
{
	const struct fs_redactor *redactor = NULL;
	assert_ok(fs_redactor_new(&arena, &(struct fs_strings){ &rule, rule != NULL }, &redactor));
	return fs_redact(redactor, &arena, text, false);
}

TEST(passwords_in_urls_and_bearer_tokens_go_by_default)
{
	const char *const cases[][2] = {
		{ "open postgres://ada:s3cret@db:5432/shop failed",
		  "open postgres://ada:[redacted]@db:5432/shop failed" },
		{ "redis://:s3cret@cache and amqp://a:b@mq",
		  "redis://:[redacted]@cache and amqp://a:[redacted]@mq" },
		{ "sql://ada@corp:p@ss/wörd@db", "sql://ada@corp:[redacted]@db" },
		{ "ftp://ada:1234@files", "ftp://ada:[redacted]@files" },
		{ "https://ghp_0123456789abcdefghij@git/x", "https://[redacted]@git/x" },
		{ "jdbc:mysql://db/x?user=ada&Password=s3cret&ssl=1",
		  "jdbc:mysql://db/x?user=ada&Password=[redacted]&ssl=1" },
		{ "{\"authorization\":\"bearer  eyJ.a-b_c=\"}",
		  "{\"authorization\":\"bearer  [redacted]\"}" },
		{ "Bearer token-7", "Bearer [redacted]" },
		{ "Bearer \"s3cret\", Bearer+s3cret", "Bearer \"[redacted]\", Bearer+[redacted]" },
		{ "[\"postgres:\\/\\/ada:s3cret@db\\/x\"]", "[\"postgres:\\/\\/ada:[redacted]@db\\/x\"]" },
		{ "https://x/?user=a\\u0026password=s3cret", "https://x/?user=a\\u0026password=[redacted]" },
		{ "postgres://ada:2024#Winter@db/x", "postgres://ada:[redacted]@db/x" },
		{ "to=https%3A%2F%2Fada%3As3cret%40db&x=1", "to=https%3A%2F%2Fada%3A[redacted]%40db&x=1" },
		{ "Server=db; User Id=a; Password=s3cret", "Server=db; User Id=a; Password=[redacted]" },
		{ "open ada:s3cret@tcp(db:3306)/x", "open ada:[redacted]@tcp(db:3306)/x" },
		{ "/login?db_password=s3cret", "/login?db_password=[redacted]" },
	};
	for (size_t i = 0; i < FS_COUNT(cases); i++)
		assert_string_equal(redact(NULL, cases[i][0]), cases[i][1]);
}

TEST(what_holds_no_secret_stays)
{
	const char *const texts[] = { "",
				      "http://shop:8080/users/@ada",
				      "http://[::1]:80/@",
				      "http://shop:8080",
				      "http:\\/\\/shop:8080\\/users\\/@ada",
				      "to=http%3A%2F%2Fshop%3A8080%2Fusers%2F%40ada",
				      "ssh://git@host/x, mail ada@example.com",
				      "the bearer token has expired" };
	for (size_t i = 0; i < FS_COUNT(texts); i++)
		assert_string_equal(redact(NULL, texts[i]), texts[i]);
	const char *dense = fs_arena_printf(&arena, "%s @ ", repeated("a:1;name=b&", 360));
	assert_string_equal(redact(NULL, dense), dense);
}

TEST(a_rule_hides_nothing_from_another)
{
	assert_string_equal(redact("Bearer|@db", "Bearer abc, x://a:b@db"),
			    "[redacted] [redacted], x://a:[redacted]");
	assert_string_equal(redact("(key|pin)=\\d*|x*", "key=1 pin=22 é"), "[redacted] [redacted] é");
}

TEST(no_cut_leaves_the_start_of_a_secret)
{
	const char *const secrets[] = { "x://ada:ZZéZ/ZZ@db", "Bearer ZZZZ", "<ZZZZZZ>",
					"x://ZZZZZZZZZZZZZZZZZZZZZZ@git" };
	for (size_t i = 0; i < FS_COUNT(secrets); i++) {
		const char *tail = repeated(" ", 40);
		for (int kept = 0; kept <= (int)strlen(secrets[i]); kept++) {
			const char *cuts[] = {
				fs_text_clean(&arena,
					      fs_arena_printf(&arena, "%40s%s%s", "", secrets[i], tail),
					      56 + (size_t)kept),
				fs_text_clean(
					&arena,
					fs_arena_printf(&arena, "%*s%.*s", 703 - kept, "", kept, secrets[i]),
					1000),
				fs_text_clean(&arena, fs_arena_printf(&arena, "%.*s…", kept, secrets[i]),
					      1000),
			};
			for (size_t j = 0; j < FS_COUNT(cuts); j++)
				assert_null(strchr(redact("<Z{6}>", cuts[j]), 'Z'));
		}
	}
}

TEST(the_hash_of_a_cut_text_goes_with_its_secret)
{
	const char *text = fs_arena_printf(&arena, "Bearer %s", repeated("Z", 100));
	assert_string_equal(redact(NULL, fs_text_clean(&arena, text, 40)), "[redacted]…");
	text = fs_arena_printf(&arena, "%s Bearer ZZ", repeated(".", 40));
	assert_string_equal(redact(NULL, fs_text_clean(&arena, text, 40)), "........................…");
}

TEST(a_rule_that_runs_out_of_steps_takes_the_whole_text)
{
	const char *text = fs_arena_printf(&arena, "b %s!b", repeated("a", 600));
	assert_string_equal(redact("(a+)+b", text), FS_REDACTED);
	assert_string_equal(redact("a*a*a*a*[bc]{2}", text), FS_REDACTED);
	assert_string_equal(fs_redact(NULL, &arena, "anything", false), FS_REDACTED);
	const char *url = fs_arena_printf(&arena, "@ https://a:b%s ", repeated("/path", 190));
	assert_string_equal(redact("\\w+@\\w+", url), url);
}

TEST(bad_rules_are_refused)
{
	assert_fails(fs_redaction_check("("), FS_USAGE, "at byte 1");
	assert_fails(fs_redaction_check(""), FS_USAGE, "empty");
	assert_fails(fs_redaction_check("\\C"), FS_USAGE, "\\C");
}

RUN_CASES(CASE(passwords_in_urls_and_bearer_tokens_go_by_default), CASE(what_holds_no_secret_stays),
	  CASE(a_rule_hides_nothing_from_another), CASE(no_cut_leaves_the_start_of_a_secret),
	  CASE(the_hash_of_a_cut_text_goes_with_its_secret),
	  CASE(a_rule_that_runs_out_of_steps_takes_the_whole_text), CASE(bad_rules_are_refused))
