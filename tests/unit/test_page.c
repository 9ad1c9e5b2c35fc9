#include "cli/render/names.h"
#include "cli/render/table.h"
#include "common/base/text.h"
#include "tests/unit/support.h"

TEST(a_name_loses_what_tells_the_least)
{
	static const struct {
		const char *name;
		size_t width;
		const char *shown;
	} cases[] = {
		{ "shop::Cart<std::vector<int> >::add(int)", 39, "shop::Cart<std::vector<int> >::add(int)" },
		{ "shop::Cart<std::vector<int> >::add(int)", 38, "shop::Cart<std::vector<…> >::add(int)" },
		{ "shop::Cart<std::vector<int> >::add(int)", 30, "shop::Cart<…>::add(…)" },
		{ "shop::Cart<std::vector<int> >::add(int)", 20, "…::Cart<…>::add(…)" },
		{ "shop::Cart<std::vector<int> >::add(int)", 10, "…::add(…)" },
		{ "shop::Cart<std::map<int, std::less<…#6e9536881c05", 12, "shop::Cart<…" },
		{ "shop::reserve_everything", 12, "…::reserve_…" },
		{ "std::operator<< <char>(std::ostream&, char const*)", 24, "std::operator<< <…>(…)" },
		{ "shop::Less<int, long>::operator()(int, long) const", 36,
		  "shop::Less<…>::operator()(…) const" },
		{ "(anonymous namespace)::Parser::parse", 20, "…::Parser::parse" },
		{ "github.com/acme/shop/cart.(*Server).Serve", 22, "…/cart.(*Server).Serve" },
		{ "<shop::Cart as core::fmt::Debug>::fmt", 37, "<shop::Cart as core::fmt::Debug>::fmt" },
		{ "Shop.Billing.Program.Charge(System.String)", 20, "….Program.Charge(…)" },
		{ "倉庫::在庫::照合", 13, "…::在庫::照合" },
	};
	struct fs_page page = { .arena = &arena };
	for (size_t i = 0; i < FS_COUNT(cases); i++)
		assert_string_equal(fs_page_shorten(&page, cases[i].name, cases[i].width), cases[i].shown);
}

TEST(any_part_of_a_name_fits_any_width)
{
	const char whole[] = "a<b<c<d<e<f<(g)>>>>>>::operator->()::{lambda(漢&)#1}::\033\xff)>(<operator";
	struct fs_page page = { .arena = &arena };
	for (size_t start = 0; start < sizeof whole; start++)
		for (size_t length = 0; start + length < sizeof whole; length += 3)
			for (size_t width = 1; width < 60; width += 5) {
				const char *name = fs_arena_copy(&arena, whole + start, length);
				assert_in_range(fs_text_width(fs_page_shorten(&page, name, width)), 0, width);
			}
}

TEST(tables_and_paragraphs_count_display_columns)
{
	static const struct fs_column columns[] = { { "HOST", .shrinks_to = 8 },
						    { "N", .right_aligned = true },
						    { "TITLE", .shrinks_to = 8, .wraps = true },
						    { 0 } };
	struct fs_page page = { .width = 22, .arena = &arena };
	struct fs_table table = { .page = &page, .columns = columns };
	FS_TABLE_ROW(&table, "東京東京東京", "1", "cafe\u0301 au lait");
	FS_TABLE_ROW(&table, "a\n", "22", "x");
	fs_table_finish(&table);
	fs_page_paragraph(&page, 2, "東京東京東京 東京東京 東京");
	assert_string_equal(fs_buffer_text(&page.text), "HOST       N  TITLE\n"
							"東京東…    1  cafe\u0301 au\n"
							"              lait\n"
							"a\\x0a     22  x\n"
							"東京東京東京 東京東京\n"
							"  東京\n");
	fs_buffer_fini(&page.text);
}

TEST(a_narrow_terminal_loses_the_lesser_columns_in_their_order)
{
	static const struct fs_column columns[] = { { "SECOND", .yields = 1 },
						    { .title = "KEPT" },
						    { "FIRST", .yields = 2 },
						    { "TITLE", .wraps = true },
						    { 0 } };
	static const char *const expected[] = { "KEPT  TITLE\nb     d\n",
						"SECOND  KEPT  TITLE\na       b     d\n" };
	for (size_t i = 0; i < FS_COUNT(expected); i++) {
		struct fs_page page = { .width = 18 + i, .arena = &arena };
		struct fs_table table = { .page = &page, .columns = columns };
		FS_TABLE_ROW(&table, "a", "b", "c", "d");
		fs_table_finish(&table);
		assert_string_equal(fs_buffer_text(&page.text), expected[i]);
		fs_buffer_fini(&page.text);
	}
}

RUN_CASES(CASE(a_narrow_terminal_loses_the_lesser_columns_in_their_order),
	  CASE(a_name_loses_what_tells_the_least), CASE(any_part_of_a_name_fits_any_width),
	  CASE(tables_and_paragraphs_count_display_columns))
