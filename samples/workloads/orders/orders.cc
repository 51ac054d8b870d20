// A matching engine, written as ordinary C++ and built as usual: inlining, tail calls and a shared
// libstdc++. It parses FIX-like text, keeps an order book per symbol, and formats its answers.
#include <algorithm>
#include <charconv>
#include <cstdint>
#include <functional>
#include <iomanip>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <sstream>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "marker.h"

constexpr int SESSIONS = 6, MESSAGES_PER_SESSION = 1500;

MARKER(mark_generated)
MARKER(mark_summarised)

enum Tag {
    ACCOUNT = 1,
    CHECKSUM = 10,
    ID = 11,
    TYPE = 35,
    QUANTITY = 38,
    PRICE = 44,
    SIDE = 54,
    SYMBOL = 55
};

struct Order {
    uint64_t id;
    std::string account;
    bool is_buy;
    int64_t price, quantity;
};

struct Trade {
    std::string symbol, buyer, seller;
    int64_t price, quantity;
};

static unsigned checksum(std::string_view text)
{
    return std::accumulate(text.begin(), text.end(), 0u) % 256;
}

class MessageWriter
{
  public:
    MessageWriter &add(int tag, std::string_view value)
    {
        text.append(std::to_string(tag)).append("=").append(value).push_back('|');
        return *this;
    }
    MessageWriter &add(int tag, int64_t value) { return add(tag, std::to_string(value)); }
    std::string finish() { return std::move(add(CHECKSUM, checksum(text)).text); }

  private:
    std::string text;
};

class Message
{
  public:
    explicit Message(std::string_view text)
    {
        for (std::string_view rest = text; !rest.empty();) {
            size_t equals = rest.find('='), end = rest.find('|');
            fields.emplace_back(parse(rest.substr(0, equals)),
                                rest.substr(equals + 1, end - equals - 1));
            if (fields.back().first == CHECKSUM)
                REQUIRE(number(CHECKSUM) == checksum(text.substr(0, text.size() - rest.size())));
            rest.remove_prefix(end + 1);
        }
    }
    std::string_view text(int tag) const
    {
        auto has_tag = [&](const auto &field) { return field.first == tag; };
        auto found = std::find_if(fields.begin(), fields.end(), has_tag);
        return found == fields.end() ? "" : found->second;
    }
    int64_t number(int tag) const { return parse(text(tag)); }

  private:
    static int64_t parse(std::string_view digits)
    {
        int64_t value = 0;
        std::from_chars(digits.begin(), digits.end(), value);
        return value;
    }
    std::vector<std::pair<int, std::string_view>> fields;
};

class Book
{
  public:
    using OnMatch = std::function<void(const Order &resting, int64_t quantity)>;

    void add(Order order, const OnMatch &on_match)
    {
        Side &other = sides[!order.is_buy];
        while (order.quantity > 0 && !other.empty() && other.begin()->first <= -rank(order)) {
            Order &resting = other.begin()->second.front();
            int64_t quantity = std::min(order.quantity, resting.quantity);
            on_match(resting, quantity);
            order.quantity -= quantity;
            if ((resting.quantity -= quantity) == 0)
                cancel(resting.id);
        }
        if (order.quantity > 0) {
            Level &level = sides[order.is_buy][rank(order)];
            by_id[order.id] = level.insert(level.end(), order);
        }
    }
    bool cancel(uint64_t id)
    {
        auto found = by_id.find(id);
        if (found == by_id.end())
            return false;
        Side &side = sides[found->second->is_buy];
        auto level = side.find(rank(*found->second));
        level->second.erase(found->second);
        if (level->second.empty())
            side.erase(level);
        by_id.erase(found);
        return true;
    }

  private:
    using Level = std::list<Order>;
    using Side = std::map<int64_t, Level>;
    // The best price sorts first on both sides.
    static int64_t rank(const Order &order) { return order.is_buy ? -order.price : order.price; }
    Side sides[2];
    std::unordered_map<uint64_t, Level::iterator> by_id;
};

struct RiskCheck {
    virtual ~RiskCheck() = default;
    virtual bool allows(const Order &order) = 0;
};

struct SizeLimit : RiskCheck {
    bool allows(const Order &order) override { return order.quantity * order.price < 4500000; }
};

struct ExposureLimit : RiskCheck {
    bool allows(const Order &order) override
    {
        int64_t &exposure = exposures[order.account];
        int64_t next = exposure + (order.is_buy ? order.quantity : -order.quantity);
        if (std::abs(next) > 5000)
            return false;
        exposure = next;
        return true;
    }
    std::unordered_map<std::string, int64_t> exposures;
};

struct Exchange {
    std::map<std::string, Book, std::less<>> books;
    std::vector<std::unique_ptr<RiskCheck>> checks;
    std::vector<Trade> trades;
    std::vector<std::string> answers;
};

static std::mt19937_64 random_bits(7);

FRAME void generate_session(int session, std::vector<std::string> &messages)
{
    static const char *const symbols[] = {"ALDER", "BIRCH", "CEDAR", "ELM", "FIR", "LARCH", "OAK"};
    for (int index = 0; index < MESSAGES_PER_SESSION; index++) {
        int64_t id = session * MESSAGES_PER_SESSION + index;
        bool is_cancel = id > 100 && random_bits() % 4 == 0;
        if (is_cancel)
            id -= 1 + random_bits() % 100;
        MessageWriter writer;
        writer.add(TYPE, is_cancel ? "F" : "D").add(ID, id).add(SYMBOL, symbols[id % 7]);
        if (!is_cancel) {
            bool is_buy = random_bits() % 2;
            writer.add(ACCOUNT, "clearing-member-" + std::to_string(random_bits() % 200));
            writer.add(SIDE, is_buy ? "1" : "2").add(QUANTITY, 1 + random_bits() % 500);
            writer.add(PRICE, (is_buy ? 9960 : 9990) + random_bits() % 50);
        }
        messages.push_back(writer.finish());
    }
    mark_generated();
}

FRAME void handle_message(Exchange &exchange, const std::string &text)
{
    Message message(text);
    std::string symbol(message.text(SYMBOL));
    Book &book = exchange.books[symbol];
    uint64_t id = message.number(ID);
    auto answer = [&](std::string_view type) {
        return std::move(MessageWriter().add(TYPE, type).add(ID, id).add(SYMBOL, symbol));
    };
    if (message.text(TYPE) == "F") {
        exchange.answers.push_back(answer(book.cancel(id) ? "8" : "9").finish());
        return;
    }
    Order order{id, std::string(message.text(ACCOUNT)), message.text(SIDE) == "1",
                message.number(PRICE), message.number(QUANTITY)};
    auto allows = [&](const auto &check) { return check->allows(order); };
    bool is_allowed = std::all_of(exchange.checks.begin(), exchange.checks.end(), allows);
    exchange.answers.push_back(answer(is_allowed ? "8" : "j").finish());
    if (!is_allowed)
        return;
    book.add(order, [&](const Order &resting, int64_t quantity) {
        const Order &buy = order.is_buy ? order : resting, &sell = order.is_buy ? resting : order;
        exchange.trades.push_back({symbol, buy.account, sell.account, resting.price, quantity});
        exchange.answers.push_back(
            answer("8").add(PRICE, resting.price).add(QUANTITY, quantity).finish());
    });
}

// Ranks the accounts by the value that they traded.
FRAME size_t summarise_session(Exchange &exchange)
{
    std::map<std::string, int64_t> turnover;
    for (const Trade &trade : exchange.trades)
        for (const std::string *account : {&trade.buyer, &trade.seller})
            turnover[*account] += trade.price * trade.quantity;
    std::vector<std::pair<std::string, int64_t>> ranking(turnover.begin(), turnover.end());
    std::sort(ranking.begin(), ranking.end(), [](auto &a, auto &b) { return a.second > b.second; });
    std::ostringstream table;
    for (const auto &[account, value] : ranking)
        table << std::setw(24) << account << std::fixed << std::setprecision(2) << std::setw(14)
              << value / 100.0 << '\n';
    exchange.trades.clear();
    exchange.answers.clear();
    mark_summarised();
    return table.str().size();
}

int main()
{
    Exchange exchange;
    exchange.checks.push_back(std::make_unique<SizeLimit>());
    exchange.checks.push_back(std::make_unique<ExposureLimit>());
    for (int session = 0; session < SESSIONS; session++) {
        std::vector<std::string> messages;
        generate_session(session, messages);
        for (const std::string &message : messages)
            handle_message(exchange, message);
        REQUIRE(summarise_session(exchange) > 0);
    }
}
