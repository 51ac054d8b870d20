// Call-heavy C++, built without inlining: a word index in std::map, std::sort, and virtual calls.
#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "marker.h"

constexpr int ROUNDS = 48, WORDS = 200, TREE_HEIGHT = 6, EVALUATIONS = 40;

MARKER(mark_indexed)
MARKER(mark_ranked)
MARKER(mark_evaluated)

FRAME unsigned next_random()
{
    static unsigned state = 7;

    state = state * 1664525 + 1013904223;
    return state >> 16;
}

FRAME unsigned read_variable(const std::vector<unsigned> &variables, unsigned index)
{
    return variables[index % variables.size()];
}

struct Expression {
    virtual ~Expression() = default;
    virtual unsigned evaluate(const std::vector<unsigned> &variables) const = 0;
};

struct Variable : Expression {
    unsigned index = next_random();

    unsigned evaluate(const std::vector<unsigned> &variables) const override
    {
        return read_variable(variables, index);
    }
};

template <typename Operator> struct Binary : Expression {
    std::unique_ptr<Expression> left, right;

    explicit Binary(int height);

    unsigned evaluate(const std::vector<unsigned> &variables) const override
    {
        return Operator()(left->evaluate(variables), right->evaluate(variables));
    }
};

// A full tree, with 2^height variables.
std::unique_ptr<Expression> grow(int height)
{
    if (height == 0)
        return std::make_unique<Variable>();
    switch (next_random() % 3) {
    case 0:
        return std::make_unique<Binary<std::plus<unsigned>>>(height);
    case 1:
        return std::make_unique<Binary<std::multiplies<unsigned>>>(height);
    default:
        return std::make_unique<Binary<std::bit_xor<unsigned>>>(height);
    }
}

template <typename Operator>
Binary<Operator>::Binary(int height) : left(grow(height - 1)), right(grow(height - 1))
{
}

using Index = std::map<std::string, unsigned>;

FRAME void count_word(Index &index)
{
    std::string word;

    for (int letter = 0; letter < 3; letter++)
        word.push_back('a' + next_random() % 6);
    index[word]++;
}

FRAME void index_words(Index &index)
{
    for (int i = 0; i < WORDS; i++)
        count_word(index);
    mark_indexed();
}

FRAME void rank_words(const Index &index, std::vector<unsigned> &frequencies)
{
    std::vector<std::pair<unsigned, const std::string *>> ranking;

    for (const auto &[word, count] : index)
        ranking.emplace_back(count, &word);
    std::sort(ranking.begin(), ranking.end(),
              [](const auto &a, const auto &b) { return a.first > b.first; });
    for (const auto &entry : ranking)
        frequencies.push_back(entry.first);
    mark_ranked();
}

FRAME void evaluate_formula(std::vector<unsigned> &variables)
{
    auto formula = grow(TREE_HEIGHT);

    for (int i = 0; i < EVALUATIONS; i++) {
        variables[i % variables.size()] = formula->evaluate(variables);
        mark_evaluated();
    }
}

FRAME void run_round()
{
    Index index;
    std::vector<unsigned> frequencies;

    index_words(index);
    rank_words(index, frequencies);
    evaluate_formula(frequencies);
}

int main()
{
    for (int round = 0; round < ROUNDS; round++)
        run_round();
}
