// cxx-test [uncaught | spin]: throws and catches. `uncaught` ends with an exception that nothing catches, and `spin`
// throws and catches for ever.
#include <exception>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace {

struct Noisy {
	std::string name;
	~Noisy() { std::cout << "destroyed " << name << '\n'; }
};

struct TooDeep : std::runtime_error {
	using std::runtime_error::runtime_error;
};

[[gnu::noinline]] void descend(int depth)
{
	Noisy frame{"frame " + std::to_string(depth)};
	if (depth == 3) throw TooDeep("at depth 3");
	descend(depth + 1);
}

[[gnu::noinline]] void throw_number(int number)
{
	throw number;
}

void through_frames()
{
	try {
		descend(1);
	} catch (const std::logic_error &) {
		std::cout << "the wrong handler\n";
	} catch (const std::exception &error) {
		std::cout << "caught " << error.what() << '\n';
	}
}

void from_the_library()
{
	std::vector<long> numbers{1L << 40, 2, 3};
	try {
		numbers.at(3) = 4;
	} catch (const std::out_of_range &) {
		std::cout << "out of range; the sum is " << std::accumulate(numbers.begin(), numbers.end(), 0L) << '\n';
	}
}

void from_a_thread()
{
	std::exception_ptr kept;
	std::thread([&kept] {
		try {
			throw_number(7);
		} catch (...) {
			kept = std::current_exception();
		}
	}).join();
	try {
		std::rethrow_exception(kept);
	} catch (int number) {
		std::cout << "rethrown " << number << '\n';
	}
}

[[noreturn]] void spin()
{
	for (;;) {
		try {
			throw_number(0);
		} catch (int) {
		}
	}
}

} // namespace

int main(int argc, char **argv)
{
	std::string_view mode = argc > 1 ? argv[1] : "";
	if (mode == "uncaught") throw TooDeep("nobody catches this");
	if (mode == "spin") spin();
	through_frames();
	from_the_library();
	from_a_thread();
}
