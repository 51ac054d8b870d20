/* A small shop's request loop over an in-memory SQLite database. Most requests are quick; every
 * fortieth asks for a sales report and is slow. */
#include <sqlite3.h>
#include <string.h>
#include <time.h>

#include "marker.h"

enum {
    PRODUCTS = 150,
    REQUESTS = 800,
    REPORT_PERIOD = 40
};

struct request {
    char method[8], resource[16];
    int id;
};

struct response {
    char body[4096];
    size_t size;
};

static sqlite3 *database;
static struct {
    sqlite3_stmt *product, *search, *take_stock, *add_order;
} statements;
static char last_log_line[128];

MARKER(mark_product_shown)
MARKER(mark_search_done)
MARKER(mark_order_placed)
MARKER(mark_report_built)

FRAME unsigned next_random(void)
{
    static unsigned state = 1;

    state = state * 1664525 + 1013904223;
    return state >> 16;
}

FRAME void execute(const char *sql)
{
    REQUIRE(sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK);
}

FRAME sqlite3_stmt *prepare(const char *sql)
{
    sqlite3_stmt *statement;

    REQUIRE(sqlite3_prepare_v2(database, sql, -1, &statement, NULL) == SQLITE_OK);
    return statement;
}

FRAME void append(struct response *response, const char *text)
{
    size_t size = strlen(text);

    REQUIRE(response->size + size <= sizeof response->body);
    memcpy(response->body + response->size, text, size);
    response->size += size;
}

FRAME void render_row(struct response *response, sqlite3_stmt *row)
{
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        append(response, column ? "\",\"" : "{\"");
        append(response, sqlite3_column_name(row, column));
        append(response, "\":\"");
        append(response, (const char *)sqlite3_column_text(row, column));
    }
    append(response, "\"}\n");
}

FRAME void run_query(struct response *response, sqlite3_stmt *statement, int argument)
{
    sqlite3_bind_int(statement, 1, argument);
    while (sqlite3_step(statement) == SQLITE_ROW)
        render_row(response, statement);
    REQUIRE(sqlite3_reset(statement) == SQLITE_OK);
}

FRAME void show_product(struct response *response, int id)
{
    run_query(response, statements.product, id);
    mark_product_shown();
}

FRAME void search_products(struct response *response, int id)
{
    run_query(response, statements.search, id);
    mark_search_done();
}

FRAME void place_order(struct response *response, int id)
{
    execute("BEGIN");
    run_query(response, statements.take_stock, id);
    run_query(response, statements.add_order, id);
    execute("COMMIT");
    mark_order_placed();
}

/* Slow twice over: it compiles its SQL every time, and then sorts the recent orders. */
FRAME void build_report(struct response *response)
{
    sqlite3_stmt *report = prepare("SELECT category, count(*) AS orders, sum(price) AS revenue "
                                   "FROM (SELECT product FROM orders ORDER BY id DESC LIMIT ?) "
                                   "JOIN products ON products.id = product "
                                   "GROUP BY category ORDER BY revenue DESC LIMIT 5");

    run_query(response, report, 50);
    sqlite3_finalize(report);
    mark_report_built();
}

FRAME void receive_request(char *line, size_t size, int serial)
{
    static const char *const mix[] = {"GET /product", "GET /product", "GET /search", "POST /order"};
    const char *target = serial % REPORT_PERIOD ? mix[next_random() % 4] : "GET /report";

    snprintf(line, size, "%s/%u HTTP/1.1", target, 1 + next_random() % PRODUCTS);
}

FRAME void parse_request(struct request *request, const char *line)
{
    REQUIRE(sscanf(line, "%7s /%15[a-z]/%d", request->method, request->resource, &request->id) ==
            3);
}

FRAME void log_request(const struct request *request, const struct response *response)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    snprintf(last_log_line, sizeof last_log_line, "%ld.%09ld %s %s %zu", now.tv_sec, now.tv_nsec,
             request->method, request->resource, response->size);
}

FRAME void handle_request(const char *line)
{
    struct request request;
    struct response response;

    response.size = 0;
    parse_request(&request, line);
    if (!strcmp(request.resource, "product"))
        show_product(&response, request.id);
    else if (!strcmp(request.resource, "search"))
        search_products(&response, request.id);
    else if (!strcmp(request.resource, "order"))
        place_order(&response, request.id);
    else
        build_report(&response);
    log_request(&request, &response);
}

FRAME void serve(void)
{
    char line[64];

    for (int serial = 1; serial <= REQUESTS; serial++) {
        receive_request(line, sizeof line, serial);
        handle_request(line);
    }
}

FRAME void open_shop(void)
{
    struct response unused = {.size = 0};

    REQUIRE(sqlite3_open(":memory:", &database) == SQLITE_OK);
    execute("CREATE TABLE products(id INTEGER PRIMARY KEY, name, category, price, stock);"
            "CREATE INDEX by_category ON products(category);"
            "CREATE TABLE orders(id INTEGER PRIMARY KEY, product)");
    sqlite3_stmt *add_product =
        prepare("INSERT INTO products VALUES(?1, 'item ' || ?1, ?1 % 16, ?1 * 37 % 900, 1000)");

    for (int id = 1; id <= PRODUCTS; id++)
        run_query(&unused, add_product, id);
    sqlite3_finalize(add_product);
    statements.product = prepare("SELECT name, price, stock FROM products WHERE id = ?");
    statements.search =
        prepare("SELECT name, price FROM products WHERE category = ? % 16 ORDER BY price LIMIT 3");
    statements.take_stock = prepare("UPDATE products SET stock = stock - 1 WHERE id = ?");
    statements.add_order = prepare("INSERT INTO orders(product) VALUES(?)");
}

int main(void)
{
    open_shop();
    serve();
    return 0;
}
