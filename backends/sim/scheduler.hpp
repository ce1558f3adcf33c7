#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

#include <span>
#include "base/locks.hpp"
#include "base/protection_bypass.hpp"

namespace twinmem::detail {

/// Runs queues of work as late as it may: on the thread that waits or polls, or on a background thread after
/// `run_in_background`. The class is thread-safe.
///
/// Seed 0 runs only what a wait needs. Other seeds also run some unrelated work, in a shuffled legal order.
class Scheduler {
 public:
  class Queue;

  /// Names the position behind the work that a queue had been given at some time. A default point is passed.
  struct Point {
    std::shared_ptr<Queue> queue;
    std::uint64_t position = 0;
  };

  /// A step runs once `after` has been passed, and `allowed`, if there is one, holds. Neither function
  /// throws.
  struct Step {
    std::function<void()> work = {};
    Point after = {};
    std::function<bool()> allowed = {};  ///< It is polled, since another process may change its answer.
    LaunchTime launch = 0;               ///< `push` sets it.
  };

  class Queue {
   public:
    Queue(std::uint64_t id, int device) : id_(id), device_(device) {}
    std::uint64_t id() const { return id_; }
    int device() const { return device_; }

   private:
    friend class Scheduler;
    std::uint64_t id_;
    int device_;
    std::deque<Step> steps_;
    std::uint64_t submitted_ = 0;
    std::uint64_t finished_ = 0;
    bool running_ = false;
    unsigned polls_ = 0;
    std::uint64_t goal_ = 0;  // A background thread runs the queue up to this position.
    bool has_thread_ = false;
  };

  explicit Scheduler(std::uint64_t seed) : seed_(seed), random_(seed) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { stop(); }

  /// The queue's work still runs after the last reference to the queue has gone.
  std::shared_ptr<Queue> create_queue(int device);

  /// `work` must not throw.
  void submit(const std::shared_ptr<Queue>& queue, std::function<void()> work);
  void order_after(const std::shared_ptr<Queue>& queue, const Point& point);
  void push(const std::shared_ptr<Queue>& queue, Step step);
  Point end_of(const std::shared_ptr<Queue>& queue);

  bool passed(const Point& point);
  /// Returns what `passed` returns. After several polls in vain, it runs the work before the point, as far as
  /// that work is allowed.
  bool poll(const Point& point);
  /// Does what `poll` does, but runs the work on a background thread.
  bool query(const Point& point);
  void wait(const Point& point);
  void wait_device(int device);

  /// Makes a thread run the queue up to the point. The position `for_ever` covers all later work too.
  void run_in_background(const Point& point);
  static constexpr std::uint64_t for_ever = ~std::uint64_t{0};
  /// Stops the background threads, and gives the steps that are running 1 s to end.
  void stop() noexcept;

 private:
  using Lock = std::unique_lock<Mutex<LockRank::Leaf>>;

  static bool reached(const Point& point) { return !point.queue || point.queue->finished_ >= point.position; }
  static bool ready(const Queue& queue);
  static bool asked_often(const Point& point);
  static std::shared_ptr<Queue> blocking_queue(Point point);

  std::vector<Point> ends_of_busy_queues(int device) const;
  void run_step(const std::shared_ptr<Queue>& queue, Lock& lock);
  bool take_step(std::span<const Point> goals, Lock& lock);
  void pause(unsigned idle_rounds, Lock& lock);
  void advance(std::vector<Point> goals, Lock& lock);
  void start_thread(const std::shared_ptr<Queue>& queue);
  void run_thread(const std::shared_ptr<Queue>& queue);

  std::uint64_t seed_;
  Mutex<LockRank::Leaf> mutex_;
  std::condition_variable_any step_finished_;
  std::mt19937_64 random_;
  std::uint64_t queues_made_ = 0;
  int threads_ = 0;
  bool stopped_ = false;
  // These have steps, and are in the order in which they got them.
  std::vector<std::shared_ptr<Queue>> busy_;
};

}  // namespace twinmem::detail
