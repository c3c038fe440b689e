package io.github.duetime;

import java.time.Duration;
import java.time.Instant;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/**
 * A task to give to {@link Duetime#schedule}. Each method sets an option and returns this task.
 * The database checks the values, as it does for every other language.
 */
public final class Task {
    /** What happens when another task holds the key. */
    public enum OnConflict {
        /** The task that holds the key stays as it is. This is the default. */
        KEEP,
        /** Scheduling fails with SQLSTATE 23505. */
        ERROR,
        /** This task takes the other's place. */
        REPLACE,
        /** As KEEP, and a task that has finished keeps its key too. */
        ONCE,
        /** A task that has never started takes this one's content and time. See {@link #maxWait}. */
        DEBOUNCE
    }

    /** How the tasks that this one waits for must end. */
    public enum When { SUCCEEDED, FAILED, FINISHED }

    /** How the wait grows from one retry to the next. */
    public enum Backoff { EXPONENTIAL, FIXED }

    // ScheduleCall sends these.
    final String key;
    final String executor;
    final String url;
    final String payload;
    final Map<String, String> headers = new LinkedHashMap<>();
    Instant runAt;
    Duration delay = Duration.ZERO;
    String group;
    String queue;
    Integer priority;
    OnConflict onConflict;
    Integer maxAttempts;
    Backoff backoff;
    Duration retryDelay;
    Duration maxRetryDelay;
    List<String> retryDelays;
    Duration timeout;
    Duration expiresAfter;
    List<String> after;
    When when;
    String method;
    String body;
    Boolean async;
    String endpoint;
    String path;
    Integer[] successStatus;
    String successBody;
    String successJson;
    String serial;
    Duration maxWait;
    String calendar;
    Integer workingDays;
    String limitKey;
    Integer concurrency;
    Double rate;

    private Task(String key, String executor, String url, String payload) {
        this.key = key;
        this.executor = executor;
        this.url = url;
        this.payload = payload;
    }

    static Task ofExecutor(String key, String executor, String json) {
        return new Task(key, executor, null, json);
    }

    /** Returns a callback, due at once: a node sends the JSON, which may be null, to the URL. */
    public static Task callback(String key, String url, String json) {
        return new Task(key, null, Objects.requireNonNull(url, "url"), json);
    }

    /** Returns a callback to a named endpoint, due at once. The path follows the endpoint's URL, and may be null. */
    public static Task toEndpoint(String key, String endpoint, String path, String json) {
        Task task = new Task(key, null, null, json);
        task.endpoint = Objects.requireNonNull(endpoint, "endpoint");
        task.path = path;
        return task;
    }

    public Task at(Instant runAt) {
        return due(Objects.requireNonNull(runAt, "runAt"), null, null);
    }

    /** Makes the task due after a delay, by the database's clock. */
    public Task in(Duration delay) {
        return due(null, Objects.requireNonNull(delay, "delay"), null);
    }

    /** Makes the task due at this time of day, so many of its {@link #calendar}'s open days after today. */
    public Task inWorkingDays(int days) {
        return due(null, null, days);
    }

    private Task due(Instant runAt, Duration delay, Integer workingDays) {
        this.runAt = runAt;
        this.delay = delay;
        this.workingDays = workingDays;
        return this;
    }

    /** Has every attempt start in the open time of the calendar of this name. */
    public Task calendar(String calendar) {
        this.calendar = calendar;
        return this;
    }

    /** Names the tasks that {@link Duetime#cancelGroup} cancels together. */
    public Task group(String group) {
        this.group = group;
        return this;
    }

    /** Sets the queue. By default it is the executor's own. */
    public Task queue(String queue) {
        this.queue = queue;
        return this;
    }

    /** Sets the priority, from 1 (first, and the default) to 4. */
    public Task priority(int priority) {
        this.priority = priority;
        return this;
    }

    public Task onConflict(OnConflict onConflict) {
        this.onConflict = onConflict;
        return this;
    }

    /** Sets after how many failed attempts the task fails for good. The default is 15. */
    public Task maxAttempts(int maxAttempts) {
        this.maxAttempts = maxAttempts;
        return this;
    }

    /** Sets the waits between attempts. A null keeps a default: exponential, from 5 seconds to 6 hours. */
    public Task retry(Backoff backoff, Duration firstDelay, Duration maxDelay) {
        this.backoff = backoff;
        this.retryDelay = firstDelay;
        this.maxRetryDelay = maxDelay;
        return this;
    }

    /** Sets the waits between attempts, in order. Unless {@link #maxAttempts} says otherwise, each is used once. */
    public Task retryDelays(Duration... delays) {
        this.retryDelays = Arrays.stream(delays).map(Duration::toString).collect(Collectors.toList());
        return this;
    }

    /** Runs the tasks that have this name one at a time, in the order of their due times. */
    public Task serial(String serial) {
        this.serial = serial;
        return this;
    }

    /** Sets how many tasks with this key run at once, and how many start in a second. Either figure may be null. */
    public Task limit(String key, Integer concurrency, Double rate) {
        this.limitKey = Objects.requireNonNull(key, "key");
        this.concurrency = concurrency;
        this.rate = rate;
        return this;
    }

    /** Under {@link OnConflict#DEBOUNCE}, has the task run within this time of the first request. */
    public Task maxWait(Duration maxWait) {
        this.maxWait = maxWait;
        return this;
    }

    /** Limits one attempt, however often its lease is renewed. */
    public Task timeout(Duration timeout) {
        this.timeout = timeout;
        return this;
    }

    /** Fails the task if it would start later than this after its due time. */
    public Task expiresAfter(Duration expiresAfter) {
        this.expiresAfter = expiresAfter;
        return this;
    }

    /** Holds the task back until those of these keys have ended as {@code when} says. */
    public Task after(When when, String... keys) {
        this.when = when;
        this.after = Arrays.asList(keys.clone());
        return this;
    }

    /** Sets a callback's method. The default is POST. */
    public Task method(String method) {
        this.method = method;
        return this;
    }

    /** Sets a header of a callback. */
    public Task header(String name, String value) {
        headers.put(name, value);
        return this;
    }

    /** Gives a callback that has no JSON other text to send. */
    public Task body(String body) {
        this.body = body;
        return this;
    }

    /** Lets a callback's receiver answer 202, and report the outcome later. */
    public Task async() {
        this.async = true;
        return this;
    }

    /** Lets a callback succeed only with one of these statuses. */
    public Task successStatus(int... statuses) {
        this.successStatus = Arrays.stream(statuses).boxed().toArray(Integer[]::new);
        return this;
    }

    /** Lets a callback succeed only if the reply, trimmed, is this text. */
    public Task successBody(String body) {
        this.successBody = body;
        return this;
    }

    /** Lets a callback succeed only if the reply has the members of this JSON object. */
    public Task successJson(String json) {
        this.successJson = json;
        return this;
    }
}
