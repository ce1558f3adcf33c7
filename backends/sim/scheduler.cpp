#include "sim/scheduler.hpp"

#include <utility>

#include <chrono>
#include <thread>
#include "base/protection_bypass.hpp"

namespace twinmem::detail {

std::shared_ptr<Scheduler::Queue> Scheduler::create_queue(int device) {
  const Lock lock(mutex_);
  return std::make_shared<Queue>(++queues_made_, device);
}

void Scheduler::push(const std::shared_ptr<Queue>& queue, Step step) {
  const Lock lock(mutex_);
  busy_.reserve(busy_.size() + 1);
  step.launch = launch_clock.load(std::memory_order_relaxed);
  queue->steps_.push_back(std::move(step));
  if (queue->steps_.size() == 1) busy_.push_back(queue);
  ++queue->submitted_;
  start_thread(queue);
}

void Scheduler::submit(const std::shared_ptr<Queue>& queue, std::function<void()> work) {
  push(queue, {.work = std::move(work)});
}

void Scheduler::order_after(const std::shared_ptr<Queue>& queue, const Point& point) {
  push(queue, {.after = point});
}

Scheduler::Point Scheduler::end_of(const std::shared_ptr<Queue>& queue) {
  const Lock lock(mutex_);
  return {queue, queue->submitted_};
}

bool Scheduler::passed(const Point& point) {
  const Lock lock(mutex_);
  return reached(point);
}

bool Scheduler::ready(const Queue& queue) {
  const Step& next = queue.steps_.front();
  return !queue.running_ && reached(next.after) && (!next.allowed || next.allowed());
}

/// Returns the queue whose next step must run first, for a point that has not been reached.
std::shared_ptr<Scheduler::Queue> Scheduler::blocking_queue(Point point) {
  while (!reached(point.queue->steps_.front().after)) point = Point(point.queue->steps_.front().after);
  return point.queue;
}

void Scheduler::run_step(const std::shared_ptr<Queue>& queue, Lock& lock) {
  const CriticalSection running;  // Other threads wait for this step, although the lock is released.
  queue->running_ = true;
  std::function<void()> work = std::exchange(queue->steps_.front().work, {});
  const LaunchTime launch = queue->steps_.front().launch;
  lock.unlock();
  if (work) {
    const ProtectionBypass bypass(launch);
    std::exchange(work, {})();
  }
  lock.lock();
  queue->running_ = false;
  queue->steps_.pop_front();
  queue->polls_ = 0;
  ++queue->finished_;
  if (queue->steps_.empty()) std::erase(busy_, queue);
  step_finished_.notify_all();
}

/// Runs one step towards the goals, none of which has been reached. Returns false if no such step can run
/// now.
bool Scheduler::take_step(std::span<const Point> goals, Lock& lock) {
  // The newest goal comes first, so that work which should have waited for older work overtakes it.
  const std::size_t favourite = seed_ == 0 ? goals.size() - 1 : random_() % goals.size();
  std::shared_ptr<Queue> next;
  if (seed_ != 0 && random_() % 4 == 0) next = busy_[random_() % busy_.size()];
  for (std::size_t tried = 0; !next || !ready(*next); ++tried) {
    if (tried == goals.size()) return false;
    next = blocking_queue(goals[(favourite + goals.size() - tried) % goals.size()]);
  }
  run_step(next, lock);
  return true;
}

/// Waits until a step has finished. The wait has a time limit, since nothing announces that a step is
/// allowed.
void Scheduler::pause(unsigned idle_rounds, Lock& lock) {
  step_finished_.wait_for(lock, std::chrono::microseconds(std::min(20 * idle_rounds, 2000U)));
}

void Scheduler::advance(std::vector<Point> goals, Lock& lock) {
  unsigned idle_rounds = 0;
  for (std::erase_if(goals, reached); !goals.empty(); std::erase_if(goals, reached)) {
    idle_rounds = take_step(goals, lock) ? 0 : idle_rounds + 1;
    if (idle_rounds != 0) pause(idle_rounds, lock);
  }
}

bool Scheduler::asked_often(const Point& point) {
  constexpr unsigned polls_before_progress = 8;
  return !reached(point) && ++point.queue->polls_ > polls_before_progress;
}

bool Scheduler::poll(const Point& point) {
  Lock lock(mutex_);
  if (!asked_often(point)) return reached(point);
  while (!reached(point) && take_step({&point, 1}, lock)) {
  }
  return reached(point);
}

bool Scheduler::query(const Point& point) {
  Lock lock(mutex_);
  if (!asked_often(point)) return reached(point);
  lock.unlock();
  run_in_background(point);
  return false;
}

void Scheduler::run_in_background(const Point& point) {
  const Lock lock(mutex_);
  point.queue->goal_ = std::max(point.queue->goal_, point.position);
  start_thread(point.queue);
}

// Each queue has its own thread, so that a step which blocks holds up no other queue. The thread ends when it
// has nothing to do, so an idle process can fork.
void Scheduler::start_thread(const std::shared_ptr<Queue>& queue) {
  if (stopped_ || queue->has_thread_ || queue->finished_ >= std::min(queue->goal_, queue->submitted_)) return;
  std::thread(&Scheduler::run_thread, this, queue).detach();
  queue->has_thread_ = true;
  ++threads_;
}

void Scheduler::run_thread(const std::shared_ptr<Queue>& queue) {
  Lock lock(mutex_);
  for (unsigned idle_rounds = 0; !stopped_;) {
    const Point goal = {queue, std::min(queue->goal_, queue->submitted_)};
    if (reached(goal)) break;
    idle_rounds = take_step({&goal, 1}, lock) ? 0 : idle_rounds + 1;
    if (idle_rounds != 0) pause(idle_rounds, lock);
  }
  queue->has_thread_ = false;
  --threads_;
  step_finished_.notify_all();
}

void Scheduler::stop() noexcept {
  Lock lock(mutex_);
  stopped_ = true;
  step_finished_.wait_for(lock, std::chrono::seconds(1), [&] { return threads_ == 0; });
}

void Scheduler::wait(const Point& point) {
  Lock lock(mutex_);
  advance({point}, lock);
}

std::vector<Scheduler::Point> Scheduler::ends_of_busy_queues(int device) const {
  std::vector<Point> ends;
  for (const auto& queue : busy_) {
    if (queue->device() == device) ends.push_back({queue, queue->submitted_});
  }
  return ends;
}

void Scheduler::wait_device(int device) {
  Lock lock(mutex_);
  advance(ends_of_busy_queues(device), lock);
}

}  // namespace twinmem::detail
