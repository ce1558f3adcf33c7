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

namespace twinmem::detail {

/// Queues of work that run only when the host waits or polls, on the thread that does; or, once they have
/// been set going, on threads of their own. Thread-safe.
///
/// Seed 0 runs only what a wait needs. Other seeds also run some unrelated work, in a shuffled legal order.
class Scheduler {
 public:
  class Queue;

  /// The position behind the work that a queue had been given at some time. By default, already passed.
  struct Point {
    std::shared_ptr<Queue> queue;
    std::uint64_t position = 0;
  };

  /// It runs once `after` has been passed, and `allowed`, if there is one, holds. Neither function throws.
  struct Step {
    std::function<void()> work = {};
    Point after = {};
    std::function<bool()> allowed = {};  ///< asked again and again, since another process may change it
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
    std::uint64_t goal_ = 0;  // the position that it runs to by itself
    bool driven_ = false;     // a thread is taking it there
  };

  explicit Scheduler(std::uint64_t seed) : seed_(seed), random_(seed) {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler() { stop(); }

  /// Its work still runs after the last reference to it has gone.
  std::shared_ptr<Queue> create_queue(int device);

  /// `work` does not throw.
  void submit(const std::shared_ptr<Queue>& queue, std::function<void()> work);
  void order_after(const std::shared_ptr<Queue>& queue, const Point& point);
  void push(const std::shared_ptr<Queue>& queue, Step step);
  Point end_of(const std::shared_ptr<Queue>& queue);

  bool passed(const Point& point);
  /// As `passed`, but a point that is asked about again and again does get passed, unless a step before it is
  /// not allowed.
  bool poll(const Point& point);
  /// The same, but the work runs on another thread.
  bool glance(const Point& point);
  void wait(const Point& point);
  void wait_device(int device);

  /// The queue runs up to that point by itself. `for_ever` as a position covers all that it will be given.
  void set_going(const Point& point);
  static constexpr std::uint64_t for_ever = ~std::uint64_t{0};
  /// No queue runs by itself any more. Steps that are running get a moment to end.
  void stop() noexcept;

 private:
  using Lock = std::unique_lock<Mutex<LockRank::Leaf>>;

  static bool reached(const Point& point) { return !point.queue || point.queue->finished_ >= point.position; }
  static bool ready(const Queue& queue);
  static bool asked_often(const Point& point);
  static std::shared_ptr<Queue> holding_up(Point point);

  std::vector<Point> ends_of_busy_queues(int device) const;
  void run_step(const std::shared_ptr<Queue>& queue, Lock& lock);
  bool take_step(std::span<const Point> goals, Lock& lock);
  void pause(unsigned fruitless, Lock& lock);
  void advance(std::vector<Point> goals, Lock& lock);
  void start_driver(const std::shared_ptr<Queue>& queue);
  void drive(const std::shared_ptr<Queue>& queue);

  std::uint64_t seed_;
  Mutex<LockRank::Leaf> mutex_;
  std::condition_variable_any step_finished_;
  std::mt19937_64 random_;
  std::uint64_t queues_made_ = 0;
  int drivers_ = 0;
  bool stopped_ = false;
  std::vector<std::shared_ptr<Queue>> busy_;  // those with steps, in the order that they got them
};

}  // namespace twinmem::detail
